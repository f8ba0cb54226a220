"""Reports the MCP definitions that an agent receives to sentineld, which judges them.

Wrap the transport:

    async with Client(watch(streamable_http_client(url), "files", url=url)) as client:
        tools = await client.list_tools()
"""

from ._reporter import flush
from ._transport import watch

__all__ = ["flush", "watch"]
