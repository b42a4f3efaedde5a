"""Requests to the scheduler about jobs, and its answers."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from msgspec import Meta, Raw, Struct, field

from jobyard import limits
from jobyard.durations import Duration
from jobyard.errors import Invalid, Refused
from jobyard.messages.codec import convert
from jobyard.messages.fields import (
    UNFINISHED,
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
from jobyard.names import quoted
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
    debounce: Annotated[
        Duration | None, Meta(description="Start this long after the latest enqueue of its `unique` key")
    ] = None
    max_delay: Annotated[Duration | None, Meta(description="But no later than this after the first")] = None
    idempotency_key: Text | None = None
    traceparent: Annotated[str, Meta(pattern=TRACEPARENT)] | None = None
    tenant: Text | None = None
    owner: Text | None = None
    description: Note | None = None
    labels: Annotated[dict[Text, Label], Meta(max_length=limits.LABELS)] | None = None
    content: Content | None = None
    queue: Text | None = None
    key: Label | None = None
    depends_on: Annotated[list[Id | Text], Meta(max_length=limits.DEPENDENCIES)] | None = None
    always: Annotated[bool | None, Meta(description="Run however its dependencies end")] = None

    def __post_init__(self) -> None:
        self.key = self.key or None
        if self.priority is not None:
            self.priority = priority_number(self.priority)
        if self.run_at or self.deadline:
            check_time("run_at", self.run_at)
            check_time("deadline", self.deadline)
            if self.run_at and self.delay is not None:
                raise Invalid("give run_at or delay, not both")
        if self.debounce is not None:
            if not self.unique:
                raise Invalid("debounce: also give `unique`, the key that says which enqueues to merge")
            if self.run_at or self.delay is not None or self.depends_on is not None:
                raise Invalid("debounce: it decides the start, so leave out run_at, delay and depends_on")
        elif self.max_delay is not None:
            raise Invalid("max_delay: it bounds the wait of `debounce`, so give that too")


class NewJob(JobOptions, kw_only=True):
    app: str
    type: str
    args: Raw = field(default_factory=lambda: Raw(b"{}"))
    ref: Annotated[Text | None, Meta(description="What later entries of its batch call it in depends_on")] = (
        None
    )

    def check_args(self) -> None:
        check_args(self.args)


def check_args(args: Raw) -> None:
    text = bytes(args)
    if not text.startswith(b"{"):
        raise Invalid("args: give an object that maps the handler's parameters to values")
    check_value(text, "args")


class Origin(Strict, kw_only=True):
    """Who asks. Idempotency keys are kept for each `caller`. With a `parent`, jobs get its starter."""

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
    state: Annotated[list[State] | str | None, Meta(description="One, or several with commas")] = None
    type: Text | None = None
    task: Text | None = None
    tenant: Text | None = None
    queue: Text | None = None
    key: Text | None = None
    reason: Text | None = None
    blocking: bool | None = None
    parent: Annotated[Id | None, Meta(description="The job that enqueued it, such as its flow")] = None
    undo_failed: Annotated[bool | None, Meta(description="Flows with an undo job that did not complete")] = (
        None
    )
    label: Annotated[list[Note] | Note | None, Meta(description="name=value, or a name alone")] = None
    content: Annotated[Text | None, Meta(description="The content's name")] = None
    q: Annotated[Text | None, Meta(description="Text in the type, description, content, tenant or error")] = (
        None
    )
    since: Annotated[Time | None, Meta(description="Created at or after")] = None
    until: Annotated[Time | None, Meta(description="Created before")] = None
    after: Annotated[Time | None, Meta(description="Ended at or after, or if unfinished, created")] = None
    before: Annotated[Time | None, Meta(description="Ended before, or if unfinished, created")] = None
    error_group: Annotated[
        Text | None, Meta(description="The group of its latest failure: see GET /errors")
    ] = None
    system: Annotated[bool, Meta(description="Also system jobs, for an admin")] = False

    def __post_init__(self) -> None:
        for name in ("since", "until", "after", "before"):
            check_time(name, getattr(self, name))
        if isinstance(self.state, str):
            self.state = convert({"state": self.state.split(",")}, JobFilter).state

    @classmethod
    def for_action(cls, given: Mapping[str, Any]) -> Self:
        """A value that is missing by mistake must not widen an action to every job."""
        for name, value in given.items():
            if value is None or value in ("", []):
                raise Invalid(f"{name}: an empty filter would match every job: give a value, or leave it out")
        return convert(given, cls, "filter")

    @property
    def states(self) -> list[State]:
        return self.state if isinstance(self.state, list) else []

    @property
    def labels(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label or []


class Select(Strict, kw_only=True):
    """Asks for the newest jobs, below an id, that match and could be canceled. The answer is `Accepted`."""

    filter: JobFilter
    below: Id | None = None


class Lookup(Strict, kw_only=True):
    """Asks how jobs stand. The answer leaves out unknown jobs."""

    ids: Annotated[list[Id], Meta(max_length=limits.PAGE_ROWS)]


class Standing(Struct, omit_defaults=True):
    # A job's status. The name is that of a released schema.
    id: int
    state: State
    app: str
    type: str
    reason: str | None = None
    error: str | None = None
    queue: str | None = None
    key: str | None = None
    result: Raw = field(default_factory=lambda: Raw(b"null"))

    @property
    def has_ended(self) -> bool:
        return self.state not in UNFINISHED


class Standings(Struct):
    """`answered` counts the ids, from the first, that fitted in this message."""

    jobs: list[Standing]
    answered: int


def in_entry(refusal: Refused, index: int, count: int) -> Refused:
    """The refusal, saying which entry of a batch is at fault."""
    return type(refusal)(f"jobs[{index}]: {refusal}") if count > 1 else refusal


def check_refs(jobs: list[NewJob]) -> None:
    """An entry can depend only on earlier ones, so no cycle can form."""
    refs: set[str] = set()
    for index, job in enumerate(jobs):
        for parent in job.depends_on or ():
            if isinstance(parent, str) and parent not in refs:
                raise in_entry(
                    Invalid(f"depends_on: no earlier entry has the ref {quoted(parent)}"), index, len(jobs)
                )
        if job.ref:
            if job.ref in refs:
                raise in_entry(Invalid(f"ref: an earlier entry is also {quoted(job.ref)}"), index, len(jobs))
            refs.add(job.ref)
