"""Keeps the work that a turn has left over, so that it outlasts the owner."""

from asyncpg import Connection

from jobyard_scheduler.engine.state import AppState
from jobyard_scheduler.engine.turn import Turn
from jobyard_server.database.statements import Statements, Writes

sql = Statements(__file__)


async def load(connection: Connection, state: AppState) -> None:
    for topic, ids in await sql.of_app.rows(connection, app=state.catalog.app):
        state.left_over[topic].update(ids)


def add_writes(writes: Writes, turn: Turn) -> None:
    for topic, ids in turn.state.left_over.items():
        if settled := turn.was_left_over[topic] - ids:
            writes.add(sql.delete, app=turn.app, topic=topic, ids=list(settled))
        if left := ids - turn.was_left_over[topic]:
            writes.add(sql.add, app=turn.app, topic=topic, ids=list(left))
