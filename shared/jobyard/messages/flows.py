"""What an executor says of a flow's durable calls, and how it reads them back for a replay."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from jobyard import limits
from jobyard.durations import Duration
from jobyard.messages.fields import Count, Id, SignalName, State, Strict, Text, Time

CallKind = Literal["step", "sleep", "wait_for", "run", "run_all", "undo", "changed"]
Positions = Annotated[list[Count], Meta(max_length=limits.FLOW_CALLS)]
SignalNames = Annotated[list[SignalName], Meta(max_length=limits.AWAITED_SIGNALS)]
ZonedTime = Annotated[Time, Meta(tz=True)]


class Call(Struct, omit_defaults=True):
    """A durable call to store. It is repeated in the attempt's reports until it is answered."""

    position: Annotated[Count, Meta(description="How many finished calls the flow has stored")]
    kind: CallKind
    name: Text
    seconds: Annotated[float, Meta(ge=0, le=1e9, description="How long a step has run")] = 0
    value: Raw | UnsetType = UNSET
    error_type: Annotated[Text | None, Meta(description="Of an error that the handler has caught")] = None
    error: str | None = None
    delay: Annotated[Duration | None, Meta(description="A sleep's length, or a wait's timeout")] = None
    until: Annotated[ZonedTime | None, Meta(description="It wins over `delay`")] = None
    signals: Annotated[SignalNames, Meta(description="Those to wait for, or the one that is taken")] = []
    schema: Annotated[Raw | UnsetType, Meta(description="The JSON Schema of a signal's value")] = UNSET
    signal_id: Annotated[Id | None, Meta(description="It is taken, or with `error` set aside")] = None
    jobs: Annotated[list[Raw], Meta(max_length=limits.BATCH_JOBS, description="As in an enqueue")] = []
    first: Annotated[Count, Meta(description="How many jobs of this call came before these")] = 0
    more: Annotated[bool, Meta(description="More of its jobs will follow")] = False
    passed_over: Annotated[Positions, Meta(description="Those that the handler has still not visited")] = []


class Answer(Struct, omit_defaults=True):
    """The call of this attempt is stored or, with `error`, refused."""

    token: int
    error: str | None = None
    deadlock: Annotated[bool, Meta(description="One of its jobs could never end")] = False


class Read(Strict, kw_only=True, tag_field="read"):
    job_id: Id


class ReadCalls(Read, kw_only=True, tag="calls"):
    position: Count = 0


class ReadSignal(Read, kw_only=True, tag="signal"):
    """Asks for the first untaken signal of these names that has come by `until`."""

    signals: SignalNames
    until: ZonedTime | None = None


class ReadChildren(Read, kw_only=True, tag="children"):
    position: Count
    first: Count = 0


AnyRead = ReadCalls | ReadSignal | ReadChildren


class StoredChild(Struct, omit_defaults=True):
    id: int
    type: str
    state: State
    reason: str | None = None
    error: str | None = None
    result: Raw = field(default_factory=lambda: Raw(b"null"))


class StoredCall(Struct, omit_defaults=True):
    position: int
    kind: CallKind
    name: str
    open: Annotated[bool, Meta(description="A wait that has yet to take a signal")] = False
    value: Raw = field(default_factory=lambda: Raw(b"null"))
    error_type: str | None = None
    error: str | None = None
    signals: list[str] = []
    until: datetime | None = None
    counts: Annotated[dict[str, int], Meta(description="How many children have ended in each state")] = {}
    child: Annotated[StoredChild | None, Meta(description="That of a `run`")] = None


class StoredSignal(Struct):
    id: int
    name: str
    value: Raw


class Stored(Struct, omit_defaults=True):
    """The answer to a read. It has the fields that were asked for, and as much as fits in a message."""

    calls: list[StoredCall] = []
    more: Annotated[bool, Meta(description="There may be further calls")] = False
    passed_over: Annotated[list[int], Meta(description="Calls that need not be visited, or fit")] = []
    restarts: Annotated[int, Meta(description="How often the flow has been rerun from a step")] = 0
    signal: StoredSignal | None = None
    timed_out: Annotated[bool, Meta(description="`until` has passed")] = False
    children: list[StoredChild] = []
