"""Where one waiting job stands: ready, due at a time, or held for a reason."""

from datetime import datetime
from typing import NamedTuple

from jobyard_scheduler.rules.job import Job


class Placement(NamedTuple):
    """A held job has no `due_at`. A job that is due now has no `reason`."""

    due_at: datetime | None
    reason: str | None


def place(job: Job, now: datetime) -> Placement:
    # A waiting job keeps its token while its lost server might yet report how it ended.
    if job.token:
        return Placement(None, "unknown")
    due_at = job.run_at or job.created_at
    if due_at <= now:
        return Placement(due_at, None)
    return Placement(due_at, "retry" if job.error else "scheduled")
