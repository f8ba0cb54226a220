"""Follows both directions of one session, and says which definitions the client received. It does no I/O.

Its manifests match those of the Rust observer in client/transport, so either can continue the other's pins.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "skills/list": "skills",
}
HANDSHAKES = ("initialize", "server/discover")
HANDSHAKE_KEYS = ("capabilities", "instructions", "serverInfo")
# Stands in when the client skipped the handshake: a list that it did not ask for may well exist.
ANY_CAPABILITY: Json = {
    "tools": {},
    "prompts": {},
    "resources": {},
    "extensions": {"io.modelcontextprotocol/skills": {}},
}
MAX_MANIFEST_BYTES = 32 << 20
# Cancelled requests are never answered. Forgetting one only makes its answer a stray, which is read too.
MAX_WAITING = 1024
MAX_FIRST_PAGES = 10_000


@dataclass(frozen=True)
class Definitions:
    manifest: bytes
    partial: bool = False
    mid_session: bool = False
    protocol_version: str | None = None


# The daemon cannot read this, and so raises `not-inspected`.
UNREAD = Definitions(b"unread", partial=True)


@dataclass
class _Pages:
    """Joins the pages of one list, and tells a first listing from a later one."""

    is_listed: bool = False
    first: dict[int, int] = field(default_factory=dict)
    next_cursor: object = None
    chain: list[str] = field(default_factory=list)
    size: int = 0

    def is_relisting(self, cursor: object, items: object) -> bool:
        """Clients do ask twice at once, so a first listing goes on until it ends or a page changes."""
        if not self.is_listed:
            digest = hash(_dump(items))
            earlier = self.first.setdefault(hash(_dump(cursor)), digest)
            self.is_listed = earlier != digest or len(self.first) > MAX_FIRST_PAGES
        return self.is_listed

    def add(self, cursor: object, items: object, next_cursor: object) -> object:
        """Returns the whole list if this page completes it. An empty string is a cursor like any other."""
        if cursor is None:
            self.chain, self.size, self.next_cursor = [], 0, None
            if next_cursor is None:
                self.is_listed = True
                return items
        if cursor != self.next_cursor or not isinstance(items, list) or self.size > MAX_MANIFEST_BYTES:
            return None
        # Pages may overlap. A duplicate within a page, or one that differs, is left for the daemon to see.
        seen = set(self.chain)
        fresh = [item for item in map(_dump, items) if item not in seen]
        self.chain += fresh
        self.size += sum(map(len, fresh))
        self.next_cursor = next_cursor
        if next_cursor is not None:
            return None
        whole, self.chain, self.is_listed = self.chain, [], True
        return [json.loads(item) for item in whole]


class Observer:
    def __init__(self) -> None:
        self._waiting: dict[object, tuple[str, object]] = {}
        self._pages = {key: _Pages() for key in LISTS.values()}
        self._protocol_version: str | None = None
        self._version: object = None
        self._description: Json = {}
        self._has_shaken_hands = False

    def request(self, request_id: object, method: str, params: Json) -> None:
        self._note_revision(_meta(params, "protocolVersion"))
        if len(self._waiting) >= MAX_WAITING:
            del self._waiting[next(iter(self._waiting))]
        self._waiting[request_id] = (method, params.get("cursor"))

    def response(self, request_id: object, result: Json) -> Iterator[Definitions]:
        method, cursor = self._waiting.pop(request_id, (None, None))
        if method is None:
            # The SDK may still take it, as it does "1" for 1. So it counts, but never as a whole list.
            yield from self._handshake(result)
            for key in LISTS.values():
                if key in result:
                    again = self._pages[key].is_relisting(None, result[key])
                    yield self._definitions({key: result[key]}, again, partial=True)
        elif method in HANDSHAKES:
            yield from self._handshake(result)
        elif method in LISTS and LISTS[method] in result:
            yield self._page(LISTS[method], cursor, result)
        else:
            again = bool(self._description)
            if news := self._describe(_meta(result, "serverInfo")):
                yield self._definitions(news, again)

    def error(self, request_id: object) -> None:
        self._waiting.pop(request_id, None)

    def _handshake(self, result: Json) -> Iterator[Definitions]:
        if not any(key in result for key in HANDSHAKE_KEYS):
            return
        # An absent key would mean "not observed", and instructions could then appear unnoticed.
        manifest: Json = {"instructions": ""}
        manifest |= {k: result[k] for k in ("capabilities", "instructions") if result.get(k) is not None}
        self._note_revision(result.get("protocolVersion"))
        again, self._has_shaken_hands, self._description = self._has_shaken_hands, True, {}
        manifest |= self._describe(result.get("serverInfo", _meta(result, "serverInfo")))
        yield self._definitions(manifest, again)

    def _page(self, key: str, cursor: object, result: Json) -> Definitions:
        # Go writes an empty list as `null`.
        items = [] if result[key] is None else result[key]
        pages = self._pages[key]
        again = pages.is_relisting(cursor, items)
        whole = pages.add(cursor, items, result.get("nextCursor"))
        manifest = {key: items if whole is None else whole} | self._describe(_meta(result, "serverInfo"))
        return self._definitions(manifest, again, partial=whole is None)

    def _describe(self, info: object) -> Json:
        """The self-description, if it is news."""
        if not isinstance(info, dict):
            return {}
        # Running code has one version, so claiming another later excuses no change.
        if self._version is None:
            version = info.get("version")
            self._version = str(version) if isinstance(version, int | float) else version
        description = {key: value for key, value in info.items() if key != "version"}
        if not description or description == self._description:
            return {}
        self._description = description
        return {"serverInfo": description}

    def _note_revision(self, revision: object) -> None:
        if isinstance(revision, str):
            self._protocol_version = revision[:100].encode(errors="replace").decode()

    def _definitions(self, manifest: Json, mid_session: bool, partial: bool = False) -> Definitions:
        if self._version is not None:
            manifest["version"] = self._version
        if not self._has_shaken_hands:
            manifest["capabilities"] = ANY_CAPABILITY
        # Lone surrogates become the JSON escapes that they were.
        data = _dump(manifest).encode(errors="backslashreplace")
        if len(data) > MAX_MANIFEST_BYTES:
            return UNREAD
        return Definitions(data, partial, mid_session, self._protocol_version)


def _meta(holder: Json, name: str) -> object:
    meta = holder.get("_meta")
    return meta.get(f"io.modelcontextprotocol/{name}") if isinstance(meta, dict) else None


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
