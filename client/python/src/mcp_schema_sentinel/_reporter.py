"""The thread that delivers reports, in order. However slow or absent the daemon is, the agent goes on."""

import atexit
import logging
import os
import threading
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

from . import _paths
from ._observer import UNREAD
from ._report import Report

MAX_REPORTS = 1000
MAX_BYTES = 128 << 20
FIRST_RETRY_SECONDS = 0.1
LAST_RETRY_SECONDS = 5.0
EXIT_SECONDS = 2.0

log = logging.getLogger("mcp_schema_sentinel")


class Reporter:
    def __init__(self, config: Path | None) -> None:
        self._config = config
        self._changed = threading.Condition()
        self._queue: deque[Report] = deque()
        self._bytes = 0
        self._is_failing = False
        self._said: set[str] = set()
        threading.Thread(target=self._run, name="mcp-schema-sentinel", daemon=True).start()

    def submit(self, report: Report) -> None:
        with self._changed:
            # The oldest reports stay, since later ones are judged against them.
            if len(self._queue) >= MAX_REPORTS or self._bytes > MAX_BYTES:
                server = (report.name, report.scope)
                if any(it.definitions is UNREAD and (it.name, it.scope) == server for it in self._queue):
                    return
                report = replace(report, definitions=UNREAD)
            self._queue.append(report)
            self._bytes += len(report.definitions.manifest)
            self._changed.notify_all()

    def wait(self, deadline: float, *, while_failing: bool) -> bool:
        with self._changed:
            self._changed.wait_for(
                lambda: not self._queue or (self._is_failing and not while_failing),
                deadline - time.monotonic(),
            )
            return not self._queue

    def _run(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                report = self._queue[0]
            is_done = self._deliver(report)
            with self._changed:
                self._is_failing = not is_done
                if is_done:
                    self._bytes -= len(self._queue.popleft().definitions.manifest)
                self._changed.notify_all()
            if is_done:
                pause = FIRST_RETRY_SECONDS
            else:
                time.sleep(pause)
                pause = min(pause * 2, LAST_RETRY_SECONDS)

    def _deliver(self, report: Report) -> bool:
        try:
            # Importing gRPC takes long enough for an agent to notice.
            from . import _rpc

            refusal = _rpc.observe(_paths.find(self._config), report)
        except Exception as error:
            self._say_once("down", f"MCP definitions are not being checked, and wait in memory: {error}")
            return False
        if refusal:
            self._say_once("refused", f"sentineld refused a report on {report.name!r}: {refusal!r}")
        return True

    def _say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            log.warning("%s", message)


_reporters: dict[Path | None, Reporter] = {}
_lock = threading.Lock()


def reporter_for(config: Path | None) -> Reporter:
    with _lock:
        if config not in _reporters:
            _reporters[config] = Reporter(config)
        return _reporters[config]


def flush(timeout: float = EXIT_SECONDS) -> bool:
    """Blocks until the daemon has judged every report so far, and says whether it did in time."""
    return _wait(timeout, while_failing=True)


def _wait(timeout: float, *, while_failing: bool) -> bool:
    deadline = time.monotonic() + timeout
    delivered = [it.wait(deadline, while_failing=while_failing) for it in list(_reporters.values())]
    return all(delivered)


def _forget_threads() -> None:
    global _lock
    _lock = threading.Lock()
    _reporters.clear()


atexit.register(_wait, EXIT_SECONDS, while_failing=False)
os.register_at_fork(after_in_child=_forget_threads)
