"""The steps of a turn, in their order. Each does nothing if it has no work."""

from functools import partial

from asyncpg import Connection

from jobyard_scheduler.dependencies.following import follow_dependencies
from jobyard_scheduler.dispatch.claims import serve_offers
from jobyard_scheduler.dispatch.offers import hear_servers
from jobyard_scheduler.engine.commands import apply_commands
from jobyard_scheduler.engine.loading import open_turn
from jobyard_scheduler.engine.pending import Pending
from jobyard_scheduler.engine.state import AppState
from jobyard_scheduler.engine.turn import Committing, Turn
from jobyard_scheduler.flows.advancing import advance_flows
from jobyard_scheduler.flows.following import follow_children
from jobyard_scheduler.flows.releases import review_changed_flows
from jobyard_scheduler.flows.signals import admit_signals
from jobyard_scheduler.jobs.admitting import admit
from jobyard_scheduler.lanes.settling import review_rates, settle_lanes
from jobyard_scheduler.limits.quota import count_earlier_jobs
from jobyard_scheduler.tasks.runs import follow_runs, review_tasks, ring_alarms, skip_unwanted_runs


async def decide(
    connection: Connection, state: AppState, work: Pending, earlier: Committing | None = None
) -> Turn:
    """Changes the app's state, and writes nothing."""
    turn = await open_turn(connection, state, work, earlier)
    for step in (
        count_earlier_jobs,
        advance_flows,
        hear_servers,
        review_tasks,
        review_rates,
        review_changed_flows,
        admit,
        admit_signals,
        partial(apply_commands, settle=settle),
        ring_alarms,
    ):
        await step(turn)
        await settle(turn)
    await serve_offers(turn)
    # A claim can end a job that is past its deadline, and so free others for the next turn.
    turn.is_unfinished |= bool(turn.dirty_lanes or any(state.left_over.values()))
    await settle(turn)
    turn.is_unfinished |= any(state.left_over.values())
    return turn


async def settle(turn: Turn) -> None:
    """Looks at whoever the changes so far concern, until nobody is left."""
    while True:
        if turn.unwanted_runs:
            await skip_unwanted_runs(turn)
        if turn.state.unsettled:
            await follow_dependencies(turn)
        if turn.state.flows.moved_children:
            await follow_children(turn)
        if turn.dirty_runs:
            await follow_runs(turn)
        if turn.dirty_lanes:
            await settle_lanes(turn)
        if not turn.unwanted_runs:
            return
