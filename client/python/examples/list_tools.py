"""Lists a remote server's tools under watch: python list_tools.py NAME URL"""

import asyncio
import sys

from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from mcp_schema_sentinel import watch


async def main(name: str, url: str) -> None:
    async with Client(watch(streamable_http_client(url), name, url=url)) as client:
        for tool in (await client.list_tools()).tools:
            print(ascii(tool.name))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(main(sys.argv[1], sys.argv[2]))
