"""Promotes and places the first job of each lane in which something has happened."""

from datetime import datetime

from jobyard_scheduler.rules.changes import Lane
from jobyard_scheduler.rules.placement import Pace, place
from jobyard_scheduler.rules.transitions import place_again
from jobyard_scheduler.store import lanes
from jobyard_scheduler.turn import Turn

_LANES_REVIEWED = 1_000


async def review_rates(turn: Turn) -> None:
    """Stirs every lane of a queue whose rate limit this board has not yet seen, a batch a turn."""
    changes, board = turn.changes, turn.changes.board
    for name, queue in changes.catalog.queues.items():
        if name not in board.queue_rates or board.queue_rates[name] != queue.settings.rate_limit:
            board.queue_rates[name], board.lanes_to_review[name] = queue.settings.rate_limit, None
    for name, after in list(board.lanes_to_review.items())[:10]:
        keys = await lanes.keys_after(await turn.connection(), turn.app, name, after, _LANES_REVIEWED)
        for key in keys:
            changes.stir(name, key)
        if len(keys) == _LANES_REVIEWED:
            board.lanes_to_review[name] = keys[-1]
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
        queue, (own_rate, recorded) = changes.catalog.queues.get(lane[0]), rows.get(lane, (None, None))
        rate = own_rate if own_rate is not None else queue.settings.rate_limit if queue else None
        if rate is not None:
            if stir.started_at and (not recorded or stir.started_at > recorded):
                starts[lane] = stir.started_at
            paces[lane] = Pace(rate, starts.get(lane, recorded))
    await lanes.record_starts(connection, turn.app, starts)
    for job in await lanes.first_jobs(connection, turn.app, stirred):
        if job.state == "waiting" and not job.token:
            pace = paces.get((job.queue or "", job.key or ""))
            if job.lane_role == "behind":
                job.lane_role = "first"
                changes.place(job, *place(job, changes.now, pace))
            else:
                place_again(changes, job, pace)
