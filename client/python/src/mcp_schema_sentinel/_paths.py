"""Finds the daemon's socket as every other program does: from the home folder and the config file alone."""

import hashlib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

PRODUCT = "mcp-schema-sentinel"
MAX_SOCKET_BYTES = 107


@dataclass(frozen=True)
class Paths:
    data_dir: Path
    socket: Path


def find(named_config: Path | None) -> Paths:
    """A config file that was named must exist; the default one need not."""
    home = Path.home()
    config = named_config or home / ".config" / PRODUCT / "config.toml"
    settings = tomllib.loads(_text(config)) if named_config or config.exists() else {}

    def setting(key: str) -> Path | None:
        if key not in settings:
            return None
        text = settings[key]
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"{config}: `{key}` is not a path")
        first, _, rest = text.partition("/")
        return home / rest.lstrip("/") if first in ("~", "$HOME", "${HOME}") else config.parent / text

    data_dir = setting("data_dir") or home / ".local/share" / PRODUCT
    socket = data_dir / "sentinel.sock"
    if len(bytes(socket)) > MAX_SOCKET_BYTES:
        digest = hashlib.sha256(bytes(data_dir)).hexdigest()
        socket = Path(f"/tmp/{PRODUCT}-{os.geteuid()}/{digest[:32]}.sock")
    return Paths(data_dir, setting("socket") or socket)


def _text(file: Path) -> str:
    data = file.read_bytes()
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
