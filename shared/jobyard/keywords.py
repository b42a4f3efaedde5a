"""The keywords of an app's decorators and filters, for type checkers. The messages check them at run time."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

from jobyard.durations import DurationLike
from jobyard.job_type import JobType
from jobyard.messages.fields import PriorityLike, State
from jobyard.messages.settings import Events, OnLost, TaskGroup
from jobyard.names import Named


class FilterKeywords(TypedDict, total=False):
    state: State | list[State]
    type: str | JobType[..., Any]
    task: str | JobType[..., Any]
    tenant: str
    queue: str | Named
    key: str
    reason: str
    blocking: bool
    parent: int
    undo_failed: bool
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
    limit: str | Named | Sequence[str | Named]
    queue: str | Named
    key_field: str
    events: Events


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
    after: str | JobType[..., Any]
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
    tenant_max_waiting: int
