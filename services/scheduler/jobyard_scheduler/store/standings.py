"""How jobs stand, for clients that await their results. It needs no turn."""

from asyncpg import Connection
from msgspec import Raw

from jobyard import limits
from jobyard.messages.jobs import Standing, Standings
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def standings(connection: Connection, app: str, ids: list[int]) -> Standings:
    rows = await sql.standings.rows(connection, app=app, ids=ids, most_bytes=limits.MESSAGE_BYTES)
    jobs = [
        Standing(
            row["id"],
            row["state"],
            app,
            row["type"],
            row["reason"],
            row["error"],
            row["queue"],
            row["key"],
            Raw(row["result"] or b"null"),
        )
        for row in rows
        if row["state"]
    ]
    return Standings(jobs, answered=len(rows))
