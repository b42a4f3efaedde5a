"""Promotes and places the first job of each lane in which something has happened."""

from datetime import datetime

from msgspec.structs import replace

from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job, Lane
from jobyard_scheduler.jobs.phases import Held, Ready
from jobyard_scheduler.jobs.rows import JOB_COLUMNS, jobs_of
from jobyard_scheduler.jobs.transitions import Pace, placement
from jobyard_server.database.statements import Statements, Writes

sql = Statements(__file__, job=JOB_COLUMNS)

_LANES_REVIEWED = 1_000


async def review_rates(turn: Turn) -> None:
    """Looks at every lane of a queue whose rate limit this owner has not yet seen, a batch in each turn."""
    state = turn.state
    for name, queue in turn.catalog.queues.items():
        if name not in state.queue_rates or state.queue_rates[name] != queue.settings.rate_limit:
            state.queue_rates[name] = queue.settings.rate_limit
            state.lanes_to_review[name] = Lane(name, "", "")
    for name, start in list(state.lanes_to_review.items())[:10]:
        connection = await turn.connection()
        rows = await sql.with_jobs.rows(connection, app=turn.app, most=_LANES_REVIEWED, **start._asdict())
        turn.dirty_lanes |= dict.fromkeys(Lane(name, *row) for row in rows)
        if len(rows) == _LANES_REVIEWED:
            state.lanes_to_review[name] = Lane(name, *rows[-1])
        else:
            del state.lanes_to_review[name]
    turn.is_unfinished |= bool(state.lanes_to_review)


async def own_rate(turn: Turn, lane: Lane) -> int | None:
    return (await _own_rates(turn, [lane]))[lane][0]


def set_rate(turn: Turn, lane: Lane, rate_limit: int | None) -> None:
    turn.lanes[lane].rate_limit, turn.dirty_lanes[lane] = (rate_limit,), None


async def settle_lanes(turn: Turn) -> None:
    if turn.rejoined:
        _restore_order(turn)
    if not (lanes := list(turn.dirty_lanes)):
        return
    paces = await _paces(turn, lanes)
    for job in await _first_jobs(turn, lanes):
        if isinstance(job.phase, Held | Ready):
            first = replace(job, lane_role="first")
            placed = replace(first, phase=placement(first, turn.now, paces.get(job.lane)))
            if placed != job:
                change(turn, job, placed)
        elif job.lane_role == "behind":
            # It was skipped for a dependency.
            change(turn, job, replace(job, lane_role="blocking"))
    for lane in lanes:
        if lane not in paces:
            turn.lanes[lane].last_start_at = None
    turn.dirty_lanes.clear()


def _restore_order(turn: Turn) -> None:
    """Jobs that are retried together rejoin their lanes in their original order."""
    jobs = [job for each in dict.fromkeys(turn.rejoined) if (job := turn.jobs[each]).lane_role == "behind"]
    positions, turn.rejoined = sorted(job.lane_position or 0 for job in jobs), []
    jobs.sort(key=lambda job: (turn.former_positions[job.id], job.id))
    for job, position in zip(jobs, positions, strict=True):
        if job.lane_position != position:
            change(turn, job, replace(job, lane_position=position))


async def _paces(turn: Turn, lanes: list[Lane]) -> dict[Lane, Pace]:
    """For those lanes that have a rate limit: their own, or else their queue's."""
    paces = {}
    for lane, (rate, last_start_at) in (await _own_rates(turn, lanes)).items():
        if rate is None and (queue := turn.catalog.queues.get(lane.queue)):
            rate = queue.settings.rate_limit
        if rate is not None:
            paces[lane] = Pace(rate, last_start_at)
    return paces


async def _own_rates(turn: Turn, lanes: list[Lane]) -> dict[Lane, tuple[int | None, datetime | None]]:
    """Each lane's own rate limit, and its last start under any rate limit."""
    rows, found = await sql.rates.over(await turn.connection(), lanes, app=turn.app), {}
    for lane, row in zip(lanes, rows, strict=True):
        changes = turn.lanes[lane]
        found[lane] = (changes.rate_limit or row)[0], changes.last_start_at or row["last_start_at"]
    return found


async def _first_jobs(turn: Turn, lanes: list[Lane]) -> list[Job]:
    changes = [turn.lanes[lane] for lane in lanes]

    def rows_to_pass(lane: Lane) -> int:
        """How many of the rows that are read may be those of changed jobs."""
        stored = filter(None, map(turn.stored.__getitem__, turn.lanes[lane].jobs))
        return sum(
            (job.lane_position or 0) >= turn.lanes[lane].unchanged_from for job in stored if job.lane_role
        )

    rows = await sql.first_jobs.over(
        await turn.connection(),
        lanes,
        app=turn.app,
        position=[each.unchanged_from for each in changes],
        most=[1 + rows_to_pass(lane) for lane in lanes],
    )
    jobs = [job for job in jobs_of(rows) if job.id not in turn.jobs]
    jobs += [job for each in changes for job_id in each.jobs if (job := turn.jobs[job_id]).lane_role]
    jobs.sort(key=lambda job: job.lane_position or 0, reverse=True)
    return [job for lane, job in {job.lane: job for job in jobs}.items() if lane in turn.dirty_lanes]


def add_writes(writes: Writes, turn: Turn) -> None:
    """A lane has a row only for the sake of a rate limit."""
    lanes = {lane: each for lane, each in turn.lanes.items() if each.last_start_at or each.rate_limit}
    for has_new_rate, statement in ((True, sql.set_rates), (False, sql.note_starts)):
        chosen = {lane: each for lane, each in lanes.items() if bool(each.rate_limit) == has_new_rate}
        rates = [each.rate_limit and each.rate_limit[0] for each in chosen.values()]
        starts = [each.last_start_at for each in chosen.values()]
        writes.add_any(statement, list(chosen), app=turn.app, rate_limit=rates, last_start_at=starts)
