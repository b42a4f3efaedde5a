"""A job as a value. The rules make a new one for each change, and `engine.effects` does the rest."""

from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from msgspec import Raw, Struct

from jobyard.messages.fields import State
from jobyard.messages.settings import OnLost
from jobyard_scheduler.flows.flow import Flow
from jobyard_scheduler.jobs.phases import EndedAttempt, Held, Lease, Phase
from jobyard_server.catalog.catalog import Catalog

LaneRole = Literal["behind", "first", "blocking"]

UniqueKey = tuple[str, str, str] | int
"""A type's current name, a tenant and a `unique` key, or a task's id.

Only one unfinished job has each, apart from the successor that `debounce` may give it.
"""


class Lane(NamedTuple):
    """No tenant and no key are empty text."""

    queue: str
    tenant: str
    key: str


class Job(Struct, frozen=True, gc=False):
    """Up to `phase`, fields are named after the columns of `jobyard.jobs`."""

    # Given when it is admitted.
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

    # What decides when it may start.
    priority: int
    run_at: datetime | None
    paused: bool = False
    newest_only: bool = False
    """An older release could not read its arguments."""
    gate_keys: str | None = None
    debounce: int | None = None
    """0 or 1 if it is debounced. A job and its successor differ in this, and so can share a unique key."""
    lane_tenant: str | None = None
    lane_role: LaneRole | None = None
    lane_position: int | None = None
    unmet: int = 0
    broken: int = 0
    """How many of its dependencies are not met, and how many of those have ended badly."""
    awaited: bool = False
    """Other jobs depend on it."""
    is_child: bool = False
    """A flow has made it, or waits for it."""
    flow: Flow | None = None
    """From its first durable call on."""

    # What has happened so far.
    sequence: int = 0
    attempt: int = 0
    failures: int = 0
    losses: int = 0
    was_lost_ahead: bool = False
    """It was reserved by a server that was then lost. If it is the cause, the next loss must count."""
    started_at: datetime | None = None
    server: str | None = None
    progress: float | None = None
    progress_message: str | None = None
    log_bytes: int = 0
    error: str | None = None
    cancel: dict[str, Any] | None = None

    phase: Phase = Held("new")
    ended_attempt: EndedAttempt | None = None
    """Set by the change that ends an attempt, and cleared once that change is recorded."""

    @property
    def state(self) -> State:
        return self.phase.state

    @property
    def reason(self) -> str | None:
        return self.phase.reason

    @property
    def lease(self) -> Lease | None:
        return self.phase.lease

    @property
    def lane(self) -> Lane:
        assert self.queue
        return Lane(self.queue, self.lane_tenant or "", self.key or "")

    @property
    def at_gates(self) -> tuple[str, str, str, str]:
        """What decides which gates it must pass."""
        return self.type, self.queue or "", self.tenant or "", self.gate_keys or ""

    def unique(self, catalog: Catalog) -> UniqueKey | None:
        return self.task_id or unique_key_of(catalog, self.type, self.tenant, self.unique_key)


class Payload(Struct, gc=False):
    """The part of a new job's row that no rule reads."""

    uuid: UUID | None
    args: Raw
    parent: int | None
    description: str | None
    content: Any


def unique_key_of(catalog: Catalog, type: str, tenant: str | None, unique: str | None) -> UniqueKey | None:
    return (catalog.current_name(type), tenant or "", unique) if unique else None
