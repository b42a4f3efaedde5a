"""Where one waiting job stands: ready, due at a time, or held for a reason."""

from datetime import datetime, timedelta
from typing import NamedTuple

from jobyard_scheduler.rules.job import Job


class Placement(NamedTuple):
    """A held job has no `due_at`. A job that is due now has no `reason`."""

    due_at: datetime | None
    reason: str | None


class Pace(NamedTuple):
    """A lane's rate limit, in starts an hour, and its last start."""

    rate_limit: int
    last_start_at: datetime | None


def place(job: Job, now: datetime, pace: Pace | None = None) -> Placement:
    """Whatever changes one of the facts that are read here calls it again."""
    # A waiting job keeps its token while its lost server might yet report how it ended.
    if job.token:
        return Placement(None, "unknown")
    if job.paused:
        return Placement(None, "paused")
    if job.lane_role == "behind":
        return Placement(None, "queue")
    if job.unmet:
        return Placement(None, "dependency")
    due_at = job.run_at or job.created_at
    if pace and not pace.rate_limit:
        return Placement(None, "rate_limit")
    if pace and pace.last_start_at:
        spaced = pace.last_start_at + timedelta(hours=1) / pace.rate_limit
        if spaced > max(due_at, now):
            return Placement(spaced, "rate_limit")
    if due_at <= now:
        return Placement(due_at, None)
    return Placement(due_at, "retry" if job.error else "scheduled")
