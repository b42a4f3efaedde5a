"""The keywords of `.options()`, for type checkers. The messages check them at run time."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypedDict

from jobyard.durations import DurationLike
from jobyard.job import Job
from jobyard.messages.fields import PriorityLike
from jobyard.names import Named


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
    debounce: DurationLike | None
    max_delay: DurationLike | None
    idempotency_key: str | None
    traceparent: str | None
    tenant: str | None
    owner: str | None
    description: str | None
    labels: dict[str, str] | None
    content: ContentKeywords | None
    queue: str | Named | None
    key: str | int | None
    depends_on: Iterable[int | Job[Any]] | None
    always: bool | None
