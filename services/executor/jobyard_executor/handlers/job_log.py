"""Makes a handler's `logging` records its job's log, and keeps the executor's own log going.

An app may configure logging in any way, and at any time: it may replace the root logger's handlers, raise
its level, or disable every logger that exists. So neither log depends on a handler or on the root's level.
Both take their records from `Logger` itself, and the app's handlers get what they would without Jobyard.
"""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Literal

from jobyard import limits
from jobyard.messages.leases import LogLine
from jobyard.values import storable
from jobyard_executor.handlers.host import BaseAttempt, calling_attempt
from jobyard_server.runtime.process import start_logging
from jobyard_server.telemetry.exporting import THREAD_PREFIX

LINE_CHARS = 64_000

passing_on: ContextVar[Literal["job", "own"] | None] = ContextVar("jobyard_passing_on", default=None)
"""Set while the app's log handlers get a job's record or the executor's own, so it is not logged twice."""

_is_outside = ContextVar("jobyard_outside_any_job", default=False)
_is_enabled_by_app = logging.Logger.isEnabledFor
_format = logging.Formatter().format


def logging_attempt() -> BaseAttempt | None:
    """A thread that exports telemetry is no job's, whoever started it."""
    if _is_outside.get() or threading.current_thread().name.startswith(THREAD_PREFIX):
        return None
    return calling_attempt()


@contextmanager
def outside_any_job() -> Iterator[None]:
    """Records go to the executor's log, though a job's code is calling."""
    token = _is_outside.set(True)
    try:
        yield
    finally:
        _is_outside.reset(token)


def add_line(attempt: BaseAttempt, level: str, logger: str, message: str) -> None:
    level, logger = (storable(text, limits.TEXT_CHARS) for text in (level, logger))
    attempt.log(LogLine(0, datetime.now(UTC), level, logger, storable(message, LINE_CHARS)))


def capture_logs() -> None:
    root_handler, own_handler = start_logging("executor"), logging.StreamHandler(sys.stderr)
    own_handler.setFormatter(root_handler.formatter)
    # A job's records may quote its arguments, so they stay out of the service's own log.
    for handler in filter(None, [root_handler, logging.lastResort]):
        handler.addFilter(lambda _: not passing_on.get())

    def handle(logger: logging.Logger, record: logging.LogRecord) -> None:
        # From Python 3.12, a filter may give another record.
        if not (passed := logger.filter(record)):
            return
        record = passed if isinstance(passed, logging.LogRecord) else record
        if attempt := logging_attempt():
            if attempt.is_catching_up:
                return
            add_line(attempt, record.levelname, record.name, _message(record))
        elif _is_own(logger):
            own_handler.handle(record)
        if _is_enabled_by_app(logger, record.levelno):
            token = passing_on.set("job" if attempt else "own" if _is_own(logger) else None)
            try:
                logger.callHandlers(record)
            finally:
                passing_on.reset(token)

    logging.Logger.isEnabledFor = _is_enabled  # type: ignore[method-assign,assignment]
    logging.Logger.handle = handle  # type: ignore[method-assign,assignment]


def _is_own(logger: logging.Logger) -> bool:
    return logger.name.startswith(("jobyard.", "jobyard_executor.", "jobyard_server."))


def _is_enabled(logger: logging.Logger, level: int) -> bool:
    """From INFO up, the job's log and the executor's ignore the root's level, but not a named logger's."""
    if _is_enabled_by_app(logger, level):
        return True
    if level < logging.INFO or not (_is_own(logger) or logging_attempt()):
        return False
    while logger.parent and not logger.level:
        logger = logger.parent
    return not logger.parent or level >= logger.level


def _message(record: logging.LogRecord) -> str:
    try:
        return _format(record)
    except Exception as error:
        return f"{record.msg!r} cannot be formatted: {error!r}"


class LogBuffer:
    """The lines of one attempt that the scheduler has yet to store."""

    __slots__ = ("lines", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.lines: list[LogLine] = []

    def add(self, line: LogLine) -> None:
        if self.size > limits.LOG_BYTES:
            return
        line.offset = self.size
        self.size += line.size
        if self.size > limits.LOG_BYTES:
            # It stands at the limit, so that later attempts know that the log is closed.
            note = "The log is cut here: a job's log holds 1 MiB."
            line = LogLine(max(line.offset, limits.LOG_BYTES), line.at, "WARNING", "jobyard", note)
        self.lines.append(line)
