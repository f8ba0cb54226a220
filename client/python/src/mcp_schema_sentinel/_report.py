"""What one connection tells the daemon."""

import time
import uuid
from dataclasses import dataclass
from urllib.parse import urlsplit

from ._observer import Definitions

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


@dataclass(frozen=True)
class Report:
    name: str
    scope: str
    origin: str | None
    session_id: str
    report_id: str
    observed_at_unix_micros: int
    definitions: Definitions


class Session:
    def __init__(self, name: str, scope: str, origin: str | None) -> None:
        self._server = (name, scope, origin)
        self._id = uuid.uuid4().hex
        self._count = 0
        self._last_observed = 0

    def report(self, definitions: Definitions) -> Report:
        self._count += 1
        # The daemon orders reports by this, and the clock can step back.
        self._last_observed = max(time.time_ns() // 1000, self._last_observed + 1)
        return Report(*self._server, self._id, f"{self._id}-{self._count}", self._last_observed, definitions)


def origin_of(url: str) -> str | None:
    """The scheme, host and port. Any other part of a URL may hold a secret."""
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    if not host or parts.scheme not in DEFAULT_PORTS:
        return None
    origin = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    return origin if port in (None, DEFAULT_PORTS[parts.scheme]) else f"{origin}:{port}"
