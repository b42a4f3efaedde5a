"""What a job's end, or its retry, means for the jobs that depend on it.

A dependency is `open` while its parent is unfinished, then `met` or `broken`. One that says `always` is met
by any end, and for good: waiting again could put a job behind its own dependent in a lane.
"""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from jobyard.messages.fields import UNFINISHED
from jobyard_scheduler.rules import lanes
from jobyard_scheduler.rules.changes import Changes, DependencyRow
from jobyard_scheduler.rules.job import Job, Lane
from jobyard_scheduler.rules.transitions import end, place_again

Standing = Literal["open", "met", "broken"]

COMES_BACK_LATER = "it comes back by itself once all that it depends on has completed"


class Shift(NamedTuple):
    """A dependency whose standing has changed."""

    job_id: int
    parent_id: int
    was: Standing
    now: Standing


def standing_of(parent: Job) -> Standing:
    return "open" if parent.state in UNFINISHED else "met" if parent.state == "completed" else "broken"


def outdated(parent: Job) -> list[Standing]:
    """The standings of the dependencies on this job that have yet to hear of its state."""
    return [each for each in ("open", "broken") if each != standing_of(parent)]


def depend(changes: Changes, job: Job, parents: Iterable[Job], *, always: bool) -> None:
    """For a job that is being admitted."""
    for parent in {parent.id: parent for parent in parents}.values():
        standing = standing_of(parent)
        standing = "met" if always and standing == "broken" else standing
        changes.dependencies.append(DependencyRow(job.id, parent.id, standing, always))
        job.unmet += standing != "met"
        job.broken += standing == "broken"
        if standing == "broken":
            job.error = _cause(parent.id)
        if standing != "met" and not parent.awaited:
            parent.awaited = True
            changes.touch(parent)


def follow(changes: Changes, job: Job, shifts: list[Shift]) -> bool:
    """Returns whether the job was skipped for a dependency, and should now come back."""
    job.unmet -= sum(shift.now == "met" for shift in shifts)
    job.broken += sum((shift.now == "broken") - (shift.was == "broken") for shift in shifts)
    changes.touch(job)
    if reopened := [shift.parent_id for shift in shifts if shift.was == "broken"]:
        # Whatever its own place was, it must come back behind its parents.
        changes.former_places[job.id] = max(changes.former_places[each] for each in (job.id, *reopened))
    if job.state != "waiting":
        is_free = (job.state, job.reason, job.broken, job.removed) == ("skipped", "dependency", 0, None)
        return is_free and bool(reopened or not job.unmet)
    if job.broken:
        job.error = _cause(next((shift.parent_id for shift in shifts if shift.now == "broken"), None))
        end(changes, job, "skipped", "dependency")
    elif not job.unmet:
        place_again(changes, job)
        if job.lane_role == "first":
            lanes.assume(changes, job, "first")
    return False


def may_come_back(changes: Changes, job: Job, later_lanes: Collection[Lane]) -> bool:
    """`later_lanes` are those of the jobs that it waits for, and that joined a lane after it did.

    A job in a lane only ever waits for earlier ones, or some could wait for each other in a circle. So one
    that has kept its place gives it up if its dependency is now behind it. If that is in another lane, it
    goes on holding its place as a skipped job, which a person can see and clear.
    """
    if not later_lanes:
        return True
    if job.lane in later_lanes:
        lanes.assume(changes, job, None)
        return True
    job.error = COMES_BACK_LATER
    return False


def _cause(parent_id: int | None) -> str:
    return f"job {parent_id}, which it depends on, did not complete"
