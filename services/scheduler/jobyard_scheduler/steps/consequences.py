"""What follows for tasks and dependents from the jobs that have just moved."""

from collections import defaultdict
from contextlib import suppress

from jobyard.errors import Conflict
from jobyard_scheduler.agenda import MOST_JOBS
from jobyard_scheduler.rules.commands import retry
from jobyard_scheduler.rules.dependencies import Shift, follow, may_come_back
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.lanes import restore_order
from jobyard_scheduler.steps.tasks import follow_runs, skip_unwanted_runs
from jobyard_scheduler.store import dependencies
from jobyard_scheduler.turn import Turn

# A skipped dependent may have dependents of its own. Each round follows a chain one link further.
_MOST_ROUNDS = 20


class NotYet(Exception):
    """A command must wait for a later turn."""


def check_may_retry_now(turn: Turn, targets: list[Job]) -> None:
    """A dependent that has not heard of the end would stay in its lane, ahead of what it waits for."""
    is_unsettled = turn.changes.moved_parents or turn.opening.unsettled
    if is_unsettled and any(job.awaited or job.broken for job in targets):
        raise NotYet


async def follow_up(turn: Turn) -> None:
    changes = turn.changes
    if changes.unwanted_runs:
        await skip_unwanted_runs(turn)
    await follow_dependencies(turn)
    if len(changes.retried) > 1:
        restore_order(changes, await turn.load(changes.retried))
    changes.retried = []
    if changes.moved_runs:
        await follow_runs(turn)


async def follow_dependencies(turn: Turn) -> None:
    """Parents whose dependents do not all fit in this turn stay in `moved_parents`, and are stored."""
    while turn.changes.moved_parents and turn.dependencies_followed < MOST_JOBS:
        await _follow_one_link(turn)


async def _follow_one_link(turn: Turn) -> None:
    changes = turn.changes
    parents, changes.moved_parents = await turn.load(changes.moved_parents), set()
    shifts = await dependencies.shift(await turn.connection(), parents, MOST_JOBS)
    # A round has a cost of its own, which keeps a long chain from making a long turn.
    turn.dependencies_followed += len(shifts) + MOST_JOBS // _MOST_ROUNDS
    if len(shifts) == MOST_JOBS:
        changes.moved_parents.update(parent.id for parent in parents)
    by_job: defaultdict[int, list[Shift]] = defaultdict(list)
    for shift in shifts:
        by_job[shift.job_id].append(shift)
    returning = [job for job in await turn.load(sorted(by_job)) if follow(changes, job, by_job[job.id])]
    twins = await turn.twins_of(returning)
    with_places = [job.id for job in returning if job.lane_role and job.unmet]
    later_lanes = await dependencies.later_lanes(await turn.written(), with_places) if with_places else {}
    for job in returning:
        if may_come_back(changes, job, later_lanes.get(job.id, ())):
            with suppress(Conflict):
                retry(changes, job, twins, keep_paused=True)
        changes.touch(job)
