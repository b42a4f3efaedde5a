"""The keywords of `.options()` and the decorators, for type checkers. The messages check them at run time."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, TypedDict

from jobyard.durations import DurationLike
from jobyard.messages.fields import PriorityLike
from jobyard.messages.settings import OnLost, TaskGroup

if TYPE_CHECKING:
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
