"""Events as they wait in the outbox, and as the event log keeps them. Readers make CloudEvents of them."""

from typing import Generic, TypeVar

from msgspec import Struct

from jobyard.messages.events import EventKind, EventName

D = TypeVar("D")


class PendingEvent(Struct, Generic[D], array_like=True, omit_defaults=True, gc=False):
    kind: EventKind
    name: str
    event: EventName
    subject: str
    data: D
    traceparent: str | None = None
