"""Makes a handler's `logging` records its job's log."""

import logging
from datetime import UTC, datetime

from jobyard import limits
from jobyard.context import Host, Running
from jobyard.messages.leases import LogLine
from jobyard.values import storable
from jobyard_server.telemetry.exporting import THREAD_PREFIX

_LINE_CHARS = 64_000


def _host_of(record: logging.LogRecord) -> Host | None:
    """A thread that exports telemetry is no job's, whoever started it."""
    return None if (record.threadName or "").startswith(THREAD_PREFIX) else Running.starter()


class _JobLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if host := _host_of(record):
            try:
                message = self.format(record)
            except Exception as error:
                message = f"{record.msg!r} cannot be formatted: {error!r}"
            at = datetime.fromtimestamp(record.created, UTC)
            level, logger = (storable(text, limits.TEXT_CHARS) for text in (record.levelname, record.name))
            host.log(LogLine(0, at, level, logger, storable(message, _LINE_CHARS)))


_job_log = _JobLog()


def capture_job_logs(service_log: logging.Handler) -> None:
    """A job's records may quote its arguments, so they stay out of the service's own log."""
    service_log.addFilter(lambda record: _host_of(record) is None)
    logging.getLogger().addHandler(_job_log)


class LogBuffer:
    """The lines of one attempt that the scheduler has yet to store."""

    __slots__ = ("_size", "lines")

    def __init__(self, size: int) -> None:
        self._size = size
        self.lines: list[LogLine] = []

    def add(self, line: LogLine) -> None:
        if self._size > limits.LOG_BYTES:
            return
        line.offset = self._size
        self._size += line.size
        if self._size > limits.LOG_BYTES:
            # It stands at the limit, so that later attempts know that the log is closed.
            note = "The log is cut here: a job's log holds 1 MiB."
            line = LogLine(max(line.offset, limits.LOG_BYTES), line.at, "WARNING", "jobyard", note)
        self.lines.append(line)
