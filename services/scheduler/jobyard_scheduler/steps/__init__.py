"""The steps of a turn, in their order. Each does nothing if it has no work."""

from asyncpg import Connection

from jobyard_scheduler.agenda import Agenda
from jobyard_scheduler.rules import recovery
from jobyard_scheduler.rules.offers import hear
from jobyard_scheduler.steps.admit import admit
from jobyard_scheduler.steps.commands import apply_commands
from jobyard_scheduler.steps.consequences import follow_up
from jobyard_scheduler.steps.lanes import apply_per_tenant, review_rates, settle_lanes
from jobyard_scheduler.steps.serve import serve
from jobyard_scheduler.steps.tasks import review_tasks, ring_alarms
from jobyard_scheduler.turn import Memory, Turn


async def take_turn(connection: Connection, memory: Memory, agenda: Agenda) -> Turn:
    turn = await Turn.open(connection, memory, [request.message for request in agenda.enqueues])
    changes, offers = turn.changes, [request.message for request in agenda.offers]
    try:
        for undelivered in agenda.undelivered:
            recovery.recall(changes, undelivered)
        for offer in offers:
            hear(changes, offer)
        if agenda.roll_call:
            recovery.recover(changes, agenda.roll_call)
        await review_tasks(turn)
        await review_rates(turn)
        await follow_up(turn)
        await apply_per_tenant(turn)

        free_slots = sum(offer.free for offer in (*offers, *memory.open_offers.values()))
        await admit(turn, agenda.enqueues, free_slots)
        await apply_commands(turn, agenda.commands)
        await ring_alarms(turn)
        await follow_up(turn)
        await settle_lanes(turn)

        await serve(turn, offers)
        # A claim can end a job that is past its deadline, and so free others for the next turn.
        turn.unfinished |= bool(changes.stirred or changes.moved_parents)
        await follow_up(turn)
        await settle_lanes(turn)
        await apply_per_tenant(turn)
        await turn.close()
    finally:
        turn.abandon()
    return turn
