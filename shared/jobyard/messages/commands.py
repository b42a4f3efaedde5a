"""Commands to a scheduler. Each is answered with `Accepted`, which names the jobs that it touched."""

import zlib
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Raw, UnsetType, field, structs

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.mail_addresses import check_address
from jobyard.messages.fields import (
    Id,
    Label,
    Note,
    RateLimit,
    SignalName,
    State,
    Strict,
    Text,
    Time,
    check_time,
)
from jobyard.messages.jobs import Content, JobFilter, Origin, check_args
from jobyard.names import Name
from jobyard.values import check_value

BulkVerb = Literal["retry", "cancel", "skip", "delete", "start"]
Verb = Literal[BulkVerb, "pause", "resume", "set_priority", "set_args", "retry_children", "end_back_off"]
ExpectedState = Literal[State, "unknown"]


def expected_state(state: State, reason: str | None) -> ExpectedState:
    """A job that is held after its server was lost is told from other waiting jobs, since it may have run."""
    return "unknown" if (state, reason) == ("waiting", "unknown") else state


def lane_revision(own_rate_limit: int | None) -> int:
    """A lane has one setting, and no row while that is unset. So its revision follows from the value."""
    return 0 if own_rate_limit is None else own_rate_limit + 1


def args_checksum(args: bytes) -> int:
    """Tells whether a job's arguments are still the ones that somebody saw."""
    return zlib.crc32(args)


class Command(Strict, kw_only=True, tag_field="command"):
    """A repeat with the same `key` does nothing more."""

    origin: Origin
    key: Text


class Notice(Strict, kw_only=True):
    """Whom a cancel notifies, and what their mail says of the job."""

    to: list[Text] = []
    no_address: list[Text] = []
    description: Note | None = None
    content: Content

    def __post_init__(self) -> None:
        # A running job's mail is made in a later turn, which has nobody to refuse.
        for address in self.to:
            check_address("to", address)


class Act(Command, kw_only=True, tag="act"):
    """It is refused unless the job still has `if_state`, `if_priority` and `if_args`, where given."""

    verb: Verb
    job_id: Id
    if_state: ExpectedState | None = None
    if_priority: int | None = None
    if_args: int | None = None
    note: Note | None = None
    priority: Annotated[int, Meta(ge=0, le=100)] | None = None
    args: Raw | UnsetType = UNSET
    notice: Notice | None = None
    from_step: Annotated[Text | None, Meta(description="A flow forgets this call, and all after it")] = None

    def __post_init__(self) -> None:
        if self.from_step and self.verb != "retry":
            raise Invalid("from_step: give it only with the verb retry")
        if (self.verb == "set_args") == (self.args is UNSET):
            raise Invalid("args: give them with the verb set_args, and with no other")
        if self.args is not UNSET:
            check_args(self.args)


class ActInBulk(Command, kw_only=True, tag="act_in_bulk"):
    """Acts, in this order, on the jobs that allow it and still fit `states`, `blocking` and `held`.

    A retry leaves alone those that have run or ended since `chosen_at`.
    """

    verb: BulkVerb
    job_ids: Annotated[list[Id], Meta(max_length=limits.PAGE_ROWS)]
    states: list[State] = []
    blocking: bool | None = None
    held: bool = False
    chosen_at: Time | None = None
    note: Note | None = None

    def __post_init__(self) -> None:
        check_time("chosen_at", self.chosen_at)

    def within(self, wanted: JobFilter) -> "ActInBulk":
        """For jobs that were chosen by this filter, and may have changed since."""
        held = wanted.reason == "unknown"
        return structs.replace(self, states=wanted.states, blocking=wanted.blocking, held=held)


class Signal(Command, kw_only=True, tag="signal"):
    """Kept until the job's handler takes it with `wait_for`."""

    job_id: Id
    name: SignalName
    value: Raw = field(default_factory=lambda: Raw(b"null"))

    def __post_init__(self) -> None:
        check_value(bytes(self.value), "value")


class SetLaneRate(Command, kw_only=True, tag="set_lane_rate"):
    queue: Name
    lane: Label
    tenant: Text | None = None
    rate_limit: RateLimit | None = None
    revision: Annotated[int | None, Meta(description="Refuse if the lane has changed since this one")] = None


class TaskCommand(Command, kw_only=True):
    name: Name


class RunTask(TaskCommand, kw_only=True, tag="run_now"):
    pass


class ResumeTask(TaskCommand, kw_only=True, tag="resume_task"):
    pass


class AbortOverdue(Command, kw_only=True, tag="abort_overdue"):
    """Ends one batch of the jobs that are past their deadline."""


class BreakCircle(Command, kw_only=True, tag="break_circle"):
    """Each of these jobs waits for the next, and the last for the first. That one fails, with this error."""

    job_ids: Annotated[list[Id], Meta(min_length=1, max_length=20_000)]
    why: Note


class Sync(Command, kw_only=True, tag="sync"):
    """Does nothing. Its answer shows that a turn has seen all that was saved before it."""


AnyCommand = Act | ActInBulk | Signal | SetLaneRate | RunTask | ResumeTask | AbortOverdue | BreakCircle | Sync
