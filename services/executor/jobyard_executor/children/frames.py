"""What an executor and its child process say to each other: JSON, each piece after its length."""

from msgspec import Struct

from jobyard.messages.codec import encode
from jobyard.messages.flows import Answer, AnyRead, Call, Stored
from jobyard.messages.leases import Lease, LogLine, Outcome

LENGTH_BYTES = 4


class FromChild(Struct, omit_defaults=True):
    """One of these at a time. With none, it says that the child is ready."""

    progress: tuple[float, str | None] | None = None
    line: LogLine | None = None
    failure: Outcome | None = None
    """The outcome, sent before the app's `on_failure` is called, in case that hangs or crashes."""
    outcome: Outcome | None = None
    lends_for: int | None = None
    reclaims_from: int | None = None
    """The job that it awaited. The executor answers when it has its slots again."""
    call: Call | None = None
    read: AnyRead | None = None
    """For a flow. The executor sends back `answer` or `stored`."""


class ToChild(Struct, omit_defaults=True):
    """One of these at a time. With none, it says that the handler has its slots again."""

    lease: Lease | None = None
    stop: int | None = None
    """The token of an attempt whose handler is to be warned, and then killed."""
    deadlock: tuple[int, str] | None = None
    """A job that the handler awaits in vain, and why."""
    answer: Answer | None = None
    stored: Stored | None = None


def frame(message: object) -> bytes:
    data = encode(message)
    return len(data).to_bytes(LENGTH_BYTES) + data
