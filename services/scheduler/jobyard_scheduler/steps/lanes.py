"""Promotes and places the first job of each lane in which something has happened."""

from datetime import datetime

from jobyard_scheduler.rules.job import Lane
from jobyard_scheduler.rules.lanes import assume
from jobyard_scheduler.rules.placement import Pace, place
from jobyard_scheduler.rules.transitions import place_again
from jobyard_scheduler.store import lanes
from jobyard_scheduler.turn import Turn
from jobyard_server.catalog.loading import catch_up
from jobyard_server.catalog.tenant_lanes import apply_pending_changes, has_pending_change

_LANES_REVIEWED = 1_000


async def review_rates(turn: Turn) -> None:
    """Stirs every lane of a queue whose rate limit this board has not yet seen, a batch a turn."""
    changes, board = turn.changes, turn.changes.board
    for name, queue in changes.catalog.queues.items():
        if name not in board.queue_rates or board.queue_rates[name] != queue.settings.rate_limit:
            board.queue_rates[name], board.lanes_to_review[name] = (
                queue.settings.rate_limit,
                Lane(name, "", ""),
            )
    for name, start in list(board.lanes_to_review.items())[:10]:
        found = await lanes.with_jobs(await turn.connection(), turn.app, start, _LANES_REVIEWED)
        for lane in found:
            changes.stir(lane)
        if len(found) == _LANES_REVIEWED:
            board.lanes_to_review[name] = found[-1]
        else:
            del board.lanes_to_review[name]
    turn.unfinished |= bool(board.lanes_to_review)


async def settle_lanes(turn: Turn) -> None:
    changes = turn.changes
    if not (stirred := changes.stirred):
        return
    changes.stirred = {}
    connection = await turn.written()
    rows = await lanes.rows(connection, turn.app, stirred)
    paces: dict[Lane, Pace] = {}
    starts: dict[Lane, datetime] = {}
    for lane, stir in stirred.items():
        queue, (own_rate, recorded) = changes.catalog.queues.get(lane.queue), rows.get(lane, (None, None))
        rate = own_rate if own_rate is not None else queue.settings.rate_limit if queue else None
        if rate is not None:
            if stir.started_at and (not recorded or stir.started_at > recorded):
                starts[lane] = stir.started_at
            paces[lane] = Pace(rate, starts.get(lane, recorded))
    await lanes.record_starts(connection, turn.app, starts)
    for job in await lanes.first_jobs(connection, turn.app, stirred):
        if job.state == "waiting" and not job.token:
            pace = paces.get(job.lane)
            if job.lane_role == "behind":
                job.lane_role = "first"
                changes.place(job, *place(job, changes.now, pace))
            else:
                place_again(changes, job, pace)
        elif job.lane_role == "behind":
            # It was skipped for a dependency.
            assume(changes, job, "blocking")
            changes.touch(job)


async def apply_per_tenant(turn: Turn) -> None:
    """Puts a pending change in force in each queue that has become empty."""
    catalog = turn.changes.catalog
    if any(map(has_pending_change, catalog.queues.values())):
        connection, stamp = await turn.written(), catalog.stamp._replace(version=catalog.version + 1)
        if await apply_pending_changes(connection, turn.app, stamp.version):
            await catch_up(connection, catalog, stamp)
