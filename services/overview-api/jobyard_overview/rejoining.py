"""Finds the queues whose lanes a flow's children would rejoin if the flow were retried."""

from asyncpg import Connection

from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where

sql = Statements(__file__)


async def queues_to_rejoin(
    connection: Connection, flows: Where, from_step: str | None = None
) -> list[tuple[int, str]]:
    """Pairs of a flow's id and a queue. A child that blocks its lane is still in it, and does not count."""
    rows = await sql.queues.filled(where=str(flows)).rows(connection, from_step=from_step, **flows.values)
    return [(flow_id, queue) for flow_id, queue in rows]
