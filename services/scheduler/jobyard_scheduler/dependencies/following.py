"""Tells dependents that a job has ended or been retried. What does not fit in a turn waits for the next."""

from collections import defaultdict
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from jobyard.errors import Conflict
from jobyard_scheduler.dependencies.rules import (
    COMES_BACK_LATER,
    Dependency,
    Status,
    after_shifts,
    comes_back,
    status_of,
    with_dependencies,
)
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.pending import MOST_JOBS
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job, Lane
from jobyard_scheduler.jobs.retrying import retry
from jobyard_server.database.statements import Statements, Writes

sql = Statements(__file__)

# A skipped dependent may have dependents of its own. Each round follows a chain one link further.
_MOST_ROUNDS = 20


def depend(turn: Turn, job: Job, parents: list[Job], *, always: bool) -> Job:
    """Makes a job that is being admitted depend on these parents, and marks them as awaited."""
    dependencies = []
    for parent in {parent.id: parent for parent in parents}.values():
        dependencies.append(Dependency(job.id, parent.id, status_of(parent, always=always), always, None))
        turn.dependencies[parent.id][job.id] = dependencies[-1]
        if dependencies[-1].status != "met" and not parent.awaited:
            change(turn, parent, replace(parent, awaited=True))
    return with_dependencies(job, dependencies)


async def follow_dependencies(turn: Turn) -> None:
    while turn.state.unsettled and turn.dependencies_followed < MOST_JOBS:
        await _follow_one_link(turn)


async def _follow_one_link(turn: Turn) -> None:
    ids = sorted(islice(turn.state.unsettled, MOST_JOBS))
    parents = {parent.id: parent for parent in await turn.load(ids)}
    outdated, are_all = await _outdated(turn, parents)
    if are_all:
        turn.state.unsettled.difference_update(ids)
    # A round has a cost of its own, which keeps a long chain from making a long turn.
    turn.dependencies_followed += (len(outdated) if are_all else MOST_JOBS) + MOST_JOBS // _MOST_ROUNDS
    shifts: defaultdict[int, list[tuple[Status, Dependency]]] = defaultdict(list)
    for was in outdated:
        now = was._replace(status=status_of(parents[was.parent_id], always=was.always))
        turn.dependencies[now.parent_id][now.job_id] = now
        shifts[now.job_id].append((was.status, now))
    jobs = [
        change(turn, job, after_shifts(job, shifts[job.id], turn)) for job in await turn.load(sorted(shifts))
    ]
    for job in jobs:
        # Whatever its own position was, it must come back behind its parents.
        for parent_id in (now.parent_id for was, now in shifts[job.id] if was == "broken"):
            turn.former_positions[job.id] = max(turn.former_positions[each] for each in (job.id, parent_id))
    await _bring_back(turn, [job for job in jobs if comes_back(job, shifts[job.id])])


async def _outdated(turn: Turn, parents: dict[int, Job]) -> tuple[list[Dependency], bool]:
    """Dependencies that have yet to hear of these jobs' states, and whether those are all."""
    statuses: tuple[Status, ...] = ("open", "broken")
    wanted = [(each.id, was) for each in parents.values() for was in statuses if was != status_of(each)]
    changed = [each for parent_id in parents for each in turn.dependencies.get(parent_id, {}).values()]
    rows = await sql.outdated.rows(
        await turn.connection(),
        parent_ids=[parent_id for parent_id, _ in wanted],
        statuses=[status for _, status in wanted],
        most=MOST_JOBS + len(changed),
    )
    unchanged = [Dependency(*row) for row in rows if row[0] not in turn.dependencies.get(row[1], ())]
    outdated = [each for each in changed if each.status not in ("met", status_of(parents[each.parent_id]))]
    return unchanged + outdated, len(rows) < MOST_JOBS + len(changed)


async def _bring_back(turn: Turn, jobs: list[Job]) -> None:
    """A job in a lane only ever waits for earlier ones, or some could wait for each other in a circle.

    So one that has kept its position gives it up if its dependency is now behind it. If that is in another
    lane, it goes on holding its position as a skipped job, which a person can see and clear.
    """
    await turn.load_holders(job.unique(turn.catalog) for job in jobs)
    for job in jobs:
        later_lanes = await _later_lanes(turn, job) if job.lane_role and job.unmet else set()
        if later_lanes and job.lane not in later_lanes:
            change(turn, job, replace(job, error=COMES_BACK_LATER))
            continue
        if later_lanes:
            job = change(turn, job, replace(job, lane_role=None))
        with suppress(Conflict):
            retry(turn, job, keep_paused=True)


async def _later_lanes(turn: Turn, job: Job) -> set[Lane]:
    """The lanes of the jobs that it waits for, directly or not, and that joined after it did."""
    lanes, seen, ids = set[Lane](), {job.id}, {job.id}
    while ids:
        rows = await sql.of_jobs.rows(await turn.connection(), ids=list(ids))
        changed = (each for of_parent in turn.dependencies.values() for each in of_parent.values())
        statuses = {(row[0], row[1]): row[2] for row in rows}
        statuses |= {(each.job_id, each.parent_id): each.status for each in changed if each.job_id in ids}
        parents = await turn.load({parent for (_, parent), each in statuses.items() if each == "open"} - seen)
        # An earlier job in a lane waits only for yet earlier ones, so the search stops there.
        later = [
            each
            for each in parents
            if status_of(each) == "open"
            and (not each.queue or (each.lane_position or 0) > (job.lane_position or 0))
        ]
        lanes.update(each.lane for each in later if each.queue)
        seen |= (ids := {each.id for each in later})
    return lanes


def add_writes(writes: Writes, turn: Turn) -> None:
    changed = [each for of_parent in turn.dependencies.values() for each in of_parent.values()]
    writes.add_any(sql.add, [each for each in changed if not each.stored])
    writes.add_any(sql.shift, [each for each in changed if each.stored not in (None, each.status)])
