"""The CloudEvents that Jobyard publishes, and the stream that holds them."""

from datetime import datetime
from typing import Any, Literal, get_args

from msgspec import Struct

STREAM = "JOBYARD_EVENTS"

EventKind = Literal["job", "task", "queue", "settings"]
JobEvent = Literal[
    "queued", "started", "retrying", "lost", "completed", "failed", "timed_out", "canceled", "skipped",
    "undone", "undo_failed",
]  # fmt: skip
EventName = Literal[JobEvent, "due", "paused", "suspended", "resumed", "blocked", "unblocked", "changed"]
EVENT_NAMES: tuple[str, ...] = get_args(EventName)


def event_subject(app: str = "*", kind: str = "*", name: str = "*", event: str = "*") -> str:
    return f"jobyard.events.{app}.{kind}.{name}.{event}"


class ConsumerRequest(Struct):
    """JetStream's own request for a consumer of the stream."""

    config: dict[str, Any]


class JobEventData(Struct, omit_defaults=True, gc=False):
    """The `data` of a job's event. It never holds arguments, results or error text."""

    id: int
    app: str
    type: str
    state: str
    attempt: int
    sequence: int
    reason: str | None = None
    task: str | None = None
    tenant: str | None = None
    queue: str | None = None
    key: str | None = None
    labels: dict[str, str] | None = None
    system: bool = False


class Event(Struct, kw_only=True):
    """A structured CloudEvent 1.0. `type` is `jobyard.<kind>.<event>`; a job's `subject` is its id."""

    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str
    type: str
    subject: str
    time: datetime
    position: str | None = None
    """An extension: the event's place in the event log, a number that rises by one from event to event."""
    datacontenttype: Literal["application/json"] = "application/json"
    traceparent: str | None = None
    """The distributed tracing extension: the trace of the job that the event is about."""
    data: dict[str, Any]
