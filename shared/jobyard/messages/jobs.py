"""Requests to the scheduler about jobs, and its answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta, Raw, Struct, field

from jobyard import limits
from jobyard.durations import Duration
from jobyard.errors import Invalid, Refused
from jobyard.messages.fields import (
    Attempts,
    Id,
    Identity,
    Label,
    Note,
    Priority,
    State,
    Strict,
    Text,
    Time,
    check_time,
    priority_number,
)
from jobyard.values import check_value

TRACEPARENT = r"^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$(?!\n)"


class Content(Strict, kw_only=True):
    """The thing that a job works on, for people who read about the job."""

    name: Text | None = None
    link: Note | None = None
    owner: Text | None = None
    project: Text | None = None


class JobOptions(Strict, kw_only=True):
    """What can be said about one job when it is enqueued."""

    priority: Priority | None = None
    run_at: Time | None = None
    delay: Duration | None = None
    deadline: Time | None = None
    attempts: Attempts | None = None
    timeout: Duration | None = None
    unique: Text | None = None
    idempotency_key: Text | None = None
    traceparent: Annotated[str, Meta(pattern=TRACEPARENT)] | None = None
    tenant: Text | None = None
    owner: Text | None = None
    description: Note | None = None
    labels: Annotated[dict[Text, Label], Meta(max_length=limits.LABELS)] | None = None
    content: Content | None = None

    def __post_init__(self) -> None:
        if self.priority is not None:
            self.priority = priority_number(self.priority)
        if self.run_at or self.deadline:
            check_time("run_at", self.run_at)
            check_time("deadline", self.deadline)
            if self.run_at and self.delay is not None:
                raise Invalid("give run_at or delay, not both")


class NewJob(JobOptions, kw_only=True):
    app: str
    type: str
    args: Raw = field(default_factory=lambda: Raw(b"{}"))

    def check_args(self) -> None:
        args = bytes(self.args)
        if not args.startswith(b"{"):
            raise Invalid("args: give an object that maps the handler's parameters to values")
        check_value(args, "args")


class Origin(Strict, kw_only=True):
    """Who asks. Idempotency keys are kept for each `caller`. Inside a handler, `started_by` is its job's."""

    caller: Identity
    started_by: Identity
    parent: Id | None = None
    admin: bool = False


class Enqueue(Strict, kw_only=True):
    """Stores all of the jobs or none. A repeat with the same `key` gets the first answer's jobs."""

    origin: Origin
    key: Text
    jobs: Annotated[list[NewJob], Meta(min_length=1, max_length=limits.BATCH_JOBS)]


class Accepted(Struct):
    """The jobs' ids in the order sent, and the positions of those that existed already."""

    ids: list[int]
    existing: list[int]


class JobFilter(Strict, kw_only=True):
    """Jobs match if they match every field given."""

    app: Text | None = None
    state: list[State] | None = None
    type: Text | None = None
    task: Text | None = None
    tenant: Text | None = None
    queue: Text | None = None
    key: Text | None = None
    reason: Text | None = None
    label: Annotated[list[Note] | None, Meta(description="name=value, or a name alone")] = None
    content: Annotated[Text | None, Meta(description="The content's name")] = None
    q: Annotated[Text | None, Meta(description="Text in the type, description, content, tenant or error")] = (
        None
    )
    since: Annotated[Time | None, Meta(description="Created at or after")] = None
    until: Annotated[Time | None, Meta(description="Created before")] = None
    system: Annotated[bool, Meta(description="Also system jobs, for an admin")] = False

    def __post_init__(self) -> None:
        check_time("since", self.since)
        check_time("until", self.until)


class Lookup(Strict, kw_only=True):
    """Asks how jobs stand. The answer leaves out unknown jobs."""

    ids: Annotated[list[Id], Meta(max_length=limits.PAGE_ROWS)]


class Standing(Struct, omit_defaults=True):
    id: int
    state: State
    reason: str | None = None
    error: str | None = None
    result: Raw = field(default_factory=lambda: Raw(b"null"))


class Standings(Struct):
    """`answered` counts the ids, from the first, that fitted in this message."""

    jobs: list[Standing]
    answered: int


@contextmanager
def naming_entry(index: int, count: int) -> Iterator[None]:
    """Makes a refusal say which entry of a batch is at fault."""
    try:
        yield
    except Refused as error:
        raise (type(error)(f"jobs[{index}]: {error}") if count > 1 else error) from None
