"""Makes what a handler writes to `sys.stdout` and `sys.stderr` part of its job's log."""

import io
import os
import sys
import threading
from functools import partial
from typing import Any, TextIO

from jobyard_executor.handlers.host import BaseAttempt
from jobyard_executor.handlers.job_log import LINE_CHARS, add_line, logging_attempt, passing_on


class _Switch(io.BufferedIOBase):
    """Sends bytes to the log of the job that writes them, or else to the process's real stream."""

    def __init__(self, real: TextIO, logger: str, level: str) -> None:
        self._real, self._logger, self._level = real, logger, level
        self._pid, self._is_terminal = os.getpid(), real.isatty()
        self.name = real.name

    def write(self, data: Any) -> int:
        data = bytes(memoryview(data))
        # A process that a handler has forked cannot reach the job's log.
        attempt = None if passing_on.get() or os.getpid() != self._pid else logging_attempt()
        if attempt and attempt.is_catching_up:
            return len(data)
        if attempt:
            self._add(attempt, data)
        # Whoever runs an executor in a terminal expects to see what its handlers print.
        if (self._is_terminal or not attempt) and passing_on.get() != "own":
            self._real.buffer.write(data)
            self._real.buffer.flush()
        return len(data)

    def _add(self, attempt: BaseAttempt, data: bytes) -> None:
        key = self, threading.get_ident()
        *lines, rest = (attempt.unfinished_lines.pop(key, b"") + data).split(b"\n")
        if len(rest) > LINE_CHARS // 2:
            lines.append(rest)
        elif rest:
            attempt.unfinished_lines[key] = rest
            attempt.at_end(key, partial(self._finish, attempt, key))
        for line in lines:
            self._add_line(attempt, line)

    def _finish(self, attempt: BaseAttempt, key: object) -> None:
        if rest := attempt.unfinished_lines.pop(key, None):
            self._add_line(attempt, rest)

    def _add_line(self, attempt: BaseAttempt, line: bytes) -> None:
        add_line(attempt, self._level, self._logger, line.decode(errors="backslashreplace"))

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._real.fileno()

    def isatty(self) -> bool:
        return self._is_terminal

    def close(self) -> None:
        """The stream is every job's, so none can close it."""


def capture_printing() -> None:
    for name, level in (("stdout", "INFO"), ("stderr", "WARNING")):
        switch: Any = _Switch(getattr(sys, name), name, level)
        setattr(sys, name, io.TextIOWrapper(switch, "utf-8", "backslashreplace", write_through=True))
