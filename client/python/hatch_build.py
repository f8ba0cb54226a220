"""Compiles the repository's .proto files into the package, so that the two cannot differ."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileProtos(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        protos = Path(self.root, "../../proto")
        compiled = Path(self.root, "src/mcp_schema_sentinel/reports.binpb")
        # A source distribution carries the result instead.
        if compiled.exists() and not protos.is_dir():
            return
        options = [f"-I{protos}", "--include_imports", f"--descriptor_set_out={compiled}"]
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *options, "sentinel/v1/reports.proto"], check=True
        )
