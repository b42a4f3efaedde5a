"""The keywords of `.options()` and the decorators, for type checkers. The messages check them at run time."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from jobyard.durations import DurationLike
from jobyard.messages.fields import PriorityLike, State
from jobyard.messages.settings import OnLost, TaskGroup
from jobyard.names import Named

if TYPE_CHECKING:
    from jobyard.job import Job
    from jobyard.job_type import JobType


class ContentKeywords(TypedDict, total=False):
    name: str
    link: str
    owner: str
    project: str


class JobKeywords(TypedDict, total=False):
    conn: Any
    priority: PriorityLike | None
    run_at: datetime | None
    delay: DurationLike | None
    deadline: datetime | None
    attempts: int | None
    timeout: DurationLike | None
    unique: str | None
    idempotency_key: str | None
    traceparent: str | None
    tenant: str | None
    owner: str | None
    description: str | None
    labels: dict[str, str] | None
    content: ContentKeywords | None
    queue: str | Named | None
    key: str | int | None
    depends_on: "Iterable[int | Job[Any]] | None"
    always: bool | None


class FilterKeywords(TypedDict, total=False):
    state: State | list[State]
    type: "str | JobType[..., Any]"
    task: "str | JobType[..., Any]"
    tenant: str
    queue: str | Named
    key: str
    reason: str
    blocking: bool
    label: str | list[str]
    content: str
    q: str
    since: datetime
    until: datetime
    after: datetime
    before: datetime
    error_group: str
    system: bool


class TypeKeywords(TypedDict, total=False):
    priority: PriorityLike
    attempts: int
    backoff: DurationLike
    max_backoff: DurationLike
    timeout: DurationLike | None
    retention: DurationLike
    on_lost: OnLost
    cancelable: bool
    system: bool
    slots: int | Literal["auto"]
    max_slots: int
    concurrency: int
    tenant_concurrency: int
    limit: str | Named
    queue: str | Named
    key_field: str


class QueueKeywords(TypedDict, total=False):
    block_on_failure: bool
    block_on_timeout: bool
    rate_limit: int | None
    per_tenant: bool


class TaskKeywords(TypeKeywords, total=False):
    title: str
    description: str
    group: TaskGroup
    enabled: bool
    every: DurationLike
    cron: str
    timezone: str
    after: "str | JobType[..., Any]"
    run_timeout: DurationLike
    auto_pause: bool
    failure_threshold: float
    min_runs: int
    error_window: DurationLike
    error_pause: DurationLike
    suspend_after: int


class AppKeywords(TypedDict, total=False):
    cycle: DurationLike
    fair: bool
    allow_run_now: bool
    notify: list[str] | str
