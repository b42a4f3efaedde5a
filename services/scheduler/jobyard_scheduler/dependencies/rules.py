"""What a job's end, or its retry, means for the jobs that depend on it.

A dependency is `open` while its parent is unfinished, then `met` or `broken`. One that says `always` is met
by any end, and for good: waiting again could put a job behind its own dependent in a lane.
"""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from jobyard.messages.fields import UNFINISHED
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Finished, Held, Ready
from jobyard_scheduler.jobs.transitions import Moment, ended, waiting

Status = Literal["open", "met", "broken"]

COMES_BACK_LATER = "it comes back by itself once all that it depends on has completed"


class Dependency(NamedTuple):
    job_id: int
    parent_id: int
    status: Status
    always: bool
    stored: Status | None
    """The status in its row, if it has one."""


def status_of(parent: Job, *, always: bool = False) -> Status:
    if parent.state in UNFINISHED:
        return "open"
    return "met" if always or parent.state == "completed" else "broken"


def with_dependencies(job: Job, dependencies: list[Dependency]) -> Job:
    """Gives a job that is being admitted its counts of unmet and broken dependencies."""
    broken = [each.parent_id for each in dependencies if each.status == "broken"]
    unmet = sum(each.status != "met" for each in dependencies)
    return replace(job, unmet=unmet, broken=len(broken), error=_cause(broken[-1]) if broken else None)


def after_shifts(job: Job, shifts: list[tuple[Status, Dependency]], at: Moment) -> Job:
    """Each shift is a dependency that has changed, with the status that it had."""
    unmet = job.unmet - sum(now.status == "met" for _, now in shifts)
    broken = job.broken + sum((now.status == "broken") - (was == "broken") for was, now in shifts)
    job = replace(job, unmet=unmet, broken=broken)
    if not isinstance(job.phase, Held | Ready):
        return job
    if broken:
        parent_id = next((now.parent_id for _, now in shifts if now.status == "broken"), None)
        return ended(job, at, "skipped", "dependency", error=_cause(parent_id))
    return waiting(job, at.now)


def comes_back(job: Job, shifts: list[tuple[Status, Dependency]]) -> bool:
    """Whether it was skipped for a dependency, and these shifts have freed it."""
    was_skipped = isinstance(job.phase, Finished) and job.reason == "dependency" and not job.phase.removed
    return was_skipped and not job.broken and (not job.unmet or any(was == "broken" for was, _ in shifts))


def _cause(parent_id: int | None) -> str:
    return f"job {parent_id}, which it depends on, did not complete"
