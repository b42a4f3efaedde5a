"""A service's log: JSON lines for a collector, and text for a person."""

import json
import logging
import os
import sys
import traceback
from datetime import UTC, datetime

from jobyard.errors import Invalid
from jobyard.tracing import current_traceparent, valid_traceparent

# These handle requests and messages, so their exceptions' text may quote a job's arguments.
_HANDLE_JOBS = ("jobyard", "aiohttp", "asyncio", "asyncpg", "nats")
_EXTRA_FIELDS = ("app", "type", "job_id", "attempt")


class _Text(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record)} {record.levelname} {self._service}: {record.getMessage()}"
        return "\n".join(filter(None, [line, self._exception(record), record.stack_info]))

    def _exception(self, record: logging.LogRecord) -> str | None:
        if not (record.exc_info and record.exc_info[0]):
            return None
        if not record.name.startswith(_HANDLE_JOBS):
            return self.formatException(record.exc_info)
        kind, _, frames = record.exc_info
        return "".join([*traceback.format_tb(frames), kind.__name__])


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
            **{name: getattr(record, name, None) for name in _EXTRA_FIELDS},
            "exception": self._exception(record),
            "stack": record.stack_info,
        }
        if parent := valid_traceparent(getattr(record, "traceparent", None)) or current_traceparent():
            _, fields["trace_id"], fields["span_id"], _ = parent.split("-")
        return json.dumps({name: value for name, value in fields.items() if value is not None}, default=str)


def formatter(service: str) -> logging.Formatter:
    wanted = os.environ.get("JOBYARD_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")
    if wanted not in ("text", "json"):
        raise Invalid("JOBYARD_LOG_FORMAT is malformed: give json or text")
    return _Json(service) if wanted == "json" else _Text(service)
