"""What a forecast reads and gives. Times are seconds from now; infinity is never."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from math import inf
from typing import Any, NamedTuple

from asyncpg import Record

Facts = Record | Mapping[str, Any]


class JobsAhead(NamedTuple):
    """Waiting jobs of one kind that go before a job, as far as their gates and lanes let them."""

    type: str
    queue: str | None
    slots: int
    newest_only: bool
    in_lane: bool
    """They are behind others in their lanes."""
    own: bool
    """They are of the job's tenant."""
    own_key: bool
    """They have one of the job's keys under its limits, or like it have none."""
    visible: bool
    jobs: float
    parties: int
    """How many tenants and keys they are of."""


class Outlook(NamedTuple):
    seconds: float
    ahead: int
    """Of the jobs that the caller may see."""


def count_visible(jobs_ahead: Iterable[JobsAhead]) -> int:
    return round(sum(each.jobs for each in jobs_ahead if each.visible))


def seconds_until(time: datetime | None, now: datetime) -> float:
    return max((time - now).total_seconds(), 0) if time else inf


def time_in(seconds: float, now: datetime) -> datetime | None:
    furthest = (datetime.max.replace(tzinfo=now.tzinfo) - now).days * 86400
    return now + timedelta(seconds=seconds) if seconds < furthest else None
