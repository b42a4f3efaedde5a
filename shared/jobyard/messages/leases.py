"""What executors and schedulers say to each other."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from jobyard.durations import Duration
from jobyard.messages.fields import Count, Id, Text, Time
from jobyard.messages.flows import Answer, Call, Positions
from jobyard.names import Name

MOST_SLOTS = 10_000
MOST_AHEAD = 4_000
MOST_WAITS = 5_000
MOST_AWAITED = 1_000

OutcomeKind = Literal[
    "completed",
    "error",  # the handler raised, or its process died
    "fail",  # it must not be tried again
    "snooze",
    "skip",
    "timeout",
    "unfit",  # the arguments do not fit this server's handler
    "crashed",  # it had a process of its own because of earlier losses, and that process died
    "stopped",  # because the scheduler said so, or the server is shutting down
    "wait",  # a flow has stored a call that it must wait for
    "changed",  # a flow's stored calls do not fit this server's handler
]


_RunSeconds = Annotated[
    float, Meta(ge=0, le=1e9, description="For a lease that came `ahead`: how long it has run")
]


class Server(Struct, kw_only=True, omit_defaults=True):
    """A snapshot of one executor process. On its own it is a heartbeat."""

    id: Annotated[Name, Meta(description="Random, and new for each process")]
    name: Text
    release: Annotated[Name, Meta(description="The digest of the declaration that it runs")]
    types: Annotated[list[Name] | None, Meta(description="If it takes only some of its release's types")] = (
        None
    )
    cpus: Annotated[float, Meta(gt=0, le=1e6)]
    slots: Annotated[int, Meta(ge=1, le=MOST_SLOTS)]
    cpu_load: Annotated[float, Meta(ge=0, le=1, description="The share of its CPUs in use")] = 0
    draining: bool = False
    exited: Annotated[bool, Meta(description="The process has ended: nothing of it still runs")] = False


class Outcome(Struct, omit_defaults=True, gc=False):
    job_id: Id
    token: Id
    kind: OutcomeKind
    result: Raw | UnsetType = UNSET
    error: str | None = None
    traceback: str | None = None
    delay: Duration | None = None
    more: Annotated[bool, Meta(description="A task's run has left work for the next one")] = False
    until: Annotated[
        Annotated[Time, Meta(tz=True)] | None, Meta(description="When a snooze ends. It wins over `delay`.")
    ] = None
    passed_over: Annotated[
        Positions | None, Meta(description="For `changed`: the calls that are unvisited, or do not fit")
    ] = None
    seconds: _RunSeconds = 0
    hold_limit: Annotated[bool, Meta(description="A snooze also stops all starts under its limits")] = False


class LogLine(Struct, gc=False):
    offset: Annotated[
        Count, Meta(description="The size of the job's log before this line; makes resending safe")
    ]
    at: Time
    level: str
    logger: str
    message: str

    @property
    def size(self) -> int:
        """What the line counts toward the log's limit. The constant keeps empty lines from being free."""
        return len(self.message.encode(errors="replace")) + 32


class Report(Struct, omit_defaults=True):
    """News of an attempt that is under way."""

    job_id: Id
    token: Id
    progress: Annotated[float, Meta(ge=0, le=1)] | None = None
    message: str | None = None
    lines: list[LogLine] = []
    active: bool = False
    call: Call | None = None
    seconds: _RunSeconds = 0


class Offer(Struct, kw_only=True, omit_defaults=True):
    """A server's free slots, and all that it has to say. Reports and outcomes repeat until it is answered.

    `held` lists the token of every attempt that the server has, apart from those in `outcomes`.
    A server accepts leases only for its newest offer, and only once.
    """

    server: Server
    sequence: Id
    free: Annotated[int, Meta(ge=0, le=MOST_SLOTS)]
    ahead: Annotated[int, Meta(ge=0, le=MOST_AHEAD, description="How many more it takes, to start soon")] = 0
    held: list[Id] = []
    reports: list[Report] = []
    outcomes: list[Outcome] = []
    enough_of: Annotated[
        list[Name], Meta(description="Types of which too many handlers await other jobs")
    ] = []
    awaited: Annotated[
        list[Id], Meta(max_length=MOST_AWAITED, description="Jobs of those types that it takes still")
    ] = []


class Lease(Struct, omit_defaults=True, gc=False):
    job_id: int
    token: int
    type: str
    args: Raw
    attempt: int
    attempts: int
    started_by: str
    tenant: str | None = None
    owner: str | None = None
    traceparent: str | None = None
    timeout_seconds: float | None = None
    isolated: Annotated[bool, Meta(description="Run it in a process of its own")] = False
    log_bytes: int = 0
    slots: int = 1
    claiming: Annotated[
        bool, Meta(description="It must wait for its slots. Report `active` when it has them.")
    ] = False
    begin_within_seconds: Annotated[
        float | None, Meta(description="If it has waited longer, stop holding it")
    ] = None
    lane: Annotated[tuple[str, str, str] | None, Meta(description="App, queue and key")] = None
    labels: dict[str, str] | None = None
    older_release: Annotated[
        bool, Meta(description="A newer release declares the type, so `unfit` does not fail the job")
    ] = False
    flow: Annotated[bool, Meta(description="It has made durable calls: read them, and replay")] = False
    created_at: Annotated[
        Time | None, Meta(description="Tells the job from any other that has had its id")
    ] = None


class Assignment(Struct, kw_only=True, omit_defaults=True):
    """A scheduler's word to one server.

    With a `sequence`, it says that the reports and outcomes of that offer are stored. If it has no leases,
    the offer stays open for a few seconds, and a second assignment may bring some.
    """

    sequence: int | None = None
    leases: list[Lease] = []
    stop: Annotated[list[int], Meta(description="Tokens of attempts to stop now")] = []
    timed_out: Annotated[
        list[int], Meta(description="Those in `stop` whose jobs have passed their deadline or run timeout")
    ] = []
    answers: Annotated[list[Answer], Meta(description="To the calls in that offer's reports")] = []
    undeclared: Annotated[bool, Meta(description="The server's release is unknown: declare it")] = False
    pollers: Annotated[
        bool, Meta(description="The app has jobs that take no slots: keep an offer open even with none free")
    ] = False
    ahead: Annotated[
        list[Lease], Meta(description="Start these as slots come free, or stop holding them")
    ] = []
    lease_seconds: Annotated[float, Meta(description="How long a server may be silent")]


class Wait(Struct, gc=False):
    """A handler awaits another job's result."""

    job_id: Id
    token: Id
    awaited: Id
    seconds: Annotated[float, Meta(ge=0, le=1e9, description="How long it has been waiting")]


class Waits(Struct, kw_only=True, omit_defaults=True):
    """What a server's handlers await. It replaces the server's last such message."""

    server_id: Name
    waits: Annotated[list[Wait], Meta(max_length=MOST_WAITS)] = []
    enough_of: Annotated[list[Name], Meta(description="As in its offers")] = []
    room: Annotated[
        int,
        Meta(ge=0, le=MOST_AWAITED, description="How many jobs of those types it can take all the same"),
    ] = 0


class Deadlocked(Struct):
    """A wait that can never end, unless the handler gives it up."""

    token: int
    awaited: int
    message: str


class Advice(Struct, omit_defaults=True):
    """A scheduler's answer to `Waits`."""

    awaited: Annotated[list[int], Meta(description="What the server's offers should have as `awaited`")] = []
    deadlocks: list[Deadlocked] = []
