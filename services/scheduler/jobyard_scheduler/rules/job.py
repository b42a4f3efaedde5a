"""A job as the rules see it: all of its row that a decision can depend on."""

from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from msgspec import Raw, Struct

from jobyard.messages.fields import State
from jobyard.messages.settings import OnLost

LaneRole = Literal["behind", "first", "blocking"]

Position = tuple[datetime, int]
"""A place in a bucket: when the job is due, then its id."""


class Lane(NamedTuple):
    """No tenant and no key are empty text."""

    queue: str
    tenant: str
    key: str


class Group(NamedTuple):
    """What decides whether a server may take a job, the tenant aside."""

    type: str
    queue: str
    slots: int
    priority: int
    newest_only: bool


class Bucket(NamedTuple):
    """Jobs that start strictly in order of position. No queue and no tenant are empty text."""

    group: Group
    tenant: str


@lru_cache(maxsize=10_000)
def _bucket(type: str, queue: str, slots: int, priority: int, newest_only: bool, tenant: str) -> Bucket:
    """Finding it again takes a fifth of the time of making it."""
    return Bucket(Group(type, queue, slots, priority, newest_only), tenant)


class Job(Struct, gc=False):
    """Fields are named after the columns of `jobyard.jobs`, up to `stored_state`."""

    id: int
    created_at: datetime
    type: str
    task: str | None
    task_id: int | None
    queue: str | None
    key: str | None
    tenant: str | None
    unique_key: str | None
    system: bool
    started_by: str
    owner: str | None
    traceparent: str | None
    labels: dict[str, str] | None
    args_bytes: int
    slots: int
    attempts: int
    backoff_seconds: float
    max_backoff_seconds: float
    timeout_seconds: float | None
    on_lost: OnLost
    deadline: datetime | None
    priority: int
    run_at: datetime | None
    state: State = "waiting"
    reason: str | None = None
    due_at: datetime | None = None
    newest_only: bool = False
    attempt: int = 0
    failures: int = 0
    losses: int = 0
    sequence: int = 0
    token: int | None = None
    server_id: str | None = None
    server: str | None = None
    offer: int | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    progress: float | None = None
    progress_message: str | None = None
    log_bytes: int = 0
    stop: str | None = None
    cancel: dict[str, Any] | None = None
    duplicate_of: int | None = None
    error: str | None = None
    result: Raw | None = None
    slots_taken: int | None = None
    claiming: bool | None = None
    paused: bool = False
    lane_tenant: str | None = None
    lane_role: LaneRole | None = None
    lane_position: int | None = None
    removed: str | None = None
    unmet: int = 0
    broken: int = 0
    awaited: bool = False

    stored_state: State | None = None
    """The state in its row, which says which partition holds it."""
    handed_over: bool = False
    """It is in a lease of this turn, so the write must bring back its arguments."""
    more: bool = False
    """It is a run that has just completed, and asked for the next one at once."""

    @property
    def average_key(self) -> str:
        return f"#{self.task_id}" if self.task_id else self.type

    @property
    def lane(self) -> Lane:
        assert self.queue
        return Lane(self.queue, self.lane_tenant or "", self.key or "")

    @property
    def in_line(self) -> bool:
        return self.state == "waiting" and self.due_at is not None

    @property
    def bucket(self) -> Bucket:
        return _bucket(
            self.type, self.queue or "", self.slots, self.priority, self.newest_only, self.tenant or ""
        )

    @property
    def position(self) -> Position:
        assert self.due_at
        return self.due_at, self.id
