"""The steps of a turn, in their order. Each does nothing if it has no work."""

from asyncpg import Connection

from jobyard_scheduler.agenda import Agenda
from jobyard_scheduler.rules import recovery
from jobyard_scheduler.rules.offers import hear
from jobyard_scheduler.steps.admit import admit
from jobyard_scheduler.steps.commands import apply_commands
from jobyard_scheduler.steps.serve import serve
from jobyard_scheduler.steps.tasks import follow_runs, review_tasks, ring_alarms
from jobyard_scheduler.turn import Memory, Turn


async def take_turn(connection: Connection, memory: Memory, agenda: Agenda) -> Turn:
    turn = await Turn.open(connection, memory)
    changes, offers = turn.changes, [request.message for request in agenda.offers]
    try:
        for undelivered in agenda.undelivered:
            recovery.recall(changes, undelivered)
        for offer in offers:
            hear(changes, offer)
        if agenda.roll_call:
            recovery.recover(changes, agenda.roll_call)
        await review_tasks(turn)
        await follow_runs(turn)
        await admit(turn, agenda.enqueues)
        await apply_commands(turn, agenda.commands)
        await ring_alarms(turn)
        await serve(turn, offers)
        await follow_runs(turn)
        await turn.close()
    finally:
        turn.abandon()
    return turn
