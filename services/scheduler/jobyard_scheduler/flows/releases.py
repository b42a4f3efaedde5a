"""Frees the flows that are held as `changed`, once other code may be there to run them.

That is so when another release is in force. But an app without a version keeps its release when only its
handlers change, so it is also so when the server that found the difference has gone.
"""

from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.pending import MOST_JOBS
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows import rules
from jobyard_scheduler.flows.rows import sql


async def review_changed_flows(turn: Turn) -> None:
    """A batch in each turn."""
    work, roll = turn.state.flows, turn.work.roll_call
    gone = [each for each, is_there in work.finders.items() if is_there and roll and roll.gone_before(each)]
    if gone or work.reviewed_revision != turn.catalog.gates_revision:
        work.finders |= dict.fromkeys(gone, False)
        work.reviewed_revision, work.review_after = turn.catalog.gates_revision, 0
    if work.review_after is None:
        return
    ids = await sql.changed.value(
        await turn.connection(), app=turn.app, after=work.review_after, most=MOST_JOBS
    )
    for job in await turn.load(ids):
        if job.flow and (changed := job.flow.changed):
            is_there = work.finders.setdefault(changed.server_id, True)
            if not is_there or changed.release != turn.catalog.types[job.type].release:
                change(turn, job, rules.freed(job, turn.now, passes_over=False))
    if len(ids) == MOST_JOBS:
        work.review_after, turn.is_unfinished = ids[-1], True
    else:
        work.review_after = None
        work.finders = {each: True for each, is_there in work.finders.items() if is_there}
