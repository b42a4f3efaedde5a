"""What the HTTP API says of a flow: its calls, its children and its signals."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

from jobyard.messages.fields import State, Strict
from jobyard.messages.flows import CallKind

StepState = Literal["completed", "failed", "waiting", "interrupted"]


class ChildCounts(Struct, kw_only=True):
    """The children of one call. The other fields add up to `total`."""

    total: int
    not_started: Annotated[int, Meta(description="Stored, but not enqueued")] = 0
    unfinished: int = 0
    completed: int = 0
    failed: int = 0
    timed_out: int = 0
    canceled: int = 0
    skipped: int = 0

    @property
    def ended_badly(self) -> int:
        return self.failed + self.timed_out + self.canceled + self.skipped

    @property
    def ended(self) -> int:
        return self.completed + self.ended_badly


class FlowSummary(Struct, kw_only=True):
    """How a job stands that has made durable calls."""

    calls: int
    signals: Annotated[list[str], Meta(description="Those that it waits for")]
    until: Annotated[datetime | None, Meta(description="When its sleep ends, or its wait times out")]
    children: Annotated[ChildCounts | None, Meta(description="Those that it waits for")]
    winds_down: Annotated[
        bool, Meta(description="It has ended, and its children still stop or its undo jobs still run")
    ]
    has_begun_undo: Annotated[bool, Meta(description="A retry then starts it over")]
    undo_failed: Annotated[int, Meta(description="How many of its undo jobs did not complete")]


class StepJob(Struct, kw_only=True):
    """The one job of a `run` or an `undo`."""

    id: Annotated[int | None, Meta(description="Null until it is enqueued, or if the token may not see it")]
    type: str
    state: State | None
    error: str | None


class Step(Struct, kw_only=True):
    """One durable call. A step that raised an error is stored only if the handler caught that and went on."""

    position: int
    kind: CallKind
    name: str
    state: Annotated[StepState, Meta(description="`interrupted` if the flow ended while this waited")]
    started_at: datetime
    finished_at: datetime | None
    until: Annotated[datetime | None, Meta(description="When a sleep ends, or a wait times out")]
    value: Annotated[Raw, Meta(description="A step's or a child's result, or a signal's value")]
    error_type: str | None
    error: str | None
    signals: Annotated[list[str], Meta(description="Those that it waits for, or the one that it took")]
    schema: Annotated[Raw, Meta(description="While it waits for a signal, the JSON Schema of the value")]
    children: ChildCounts | None
    job: StepJob | None
    differs: Annotated[bool, Meta(description="The flow is held because its code does not fit this call")]


class KeptSignal(Struct, kw_only=True):
    """A signal that the flow has not taken."""

    id: int
    name: str
    state: Literal["untaken", "set_aside"]
    by: str
    at: datetime
    value: Raw
    error: Annotated[str | None, Meta(description="Why it was set aside")]


class SignalBody(Strict, kw_only=True):
    value: Raw = field(default_factory=lambda: Raw(b"null"))
