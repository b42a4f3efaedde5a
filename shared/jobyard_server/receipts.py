"""What each request was answered, so that a later copy of it gets the same answer and does nothing.

Every service keeps these in one table, for 24 hours. Only a scheduler's are under an app.
"""

from collections.abc import Collection, Mapping

from asyncpg import Connection

from jobyard.messages.jobs import Accepted
from jobyard_server.database.statements import Statements, Writes, array_literal

sql = Statements(__file__)

ReceiptKey = tuple[str, str]
"""The caller, and its key for the request."""


async def accepted(
    connection: Connection, app: str, keys: Collection[ReceiptKey]
) -> dict[ReceiptKey, Accepted]:
    """The answers that named jobs."""
    rows = await sql.find.rows(
        connection, app=app, callers=[key[0] for key in keys], keys=[key[1] for key in keys]
    )
    return {(row["caller"], row["key"]): Accepted(row["ids"], row["existing"]) for row in rows}


def add_accepted(writes: Writes, app: str, answers: Mapping[ReceiptKey, Accepted]) -> None:
    rows = [
        (key, caller, array_literal(answer.ids), array_literal(answer.existing))
        for (caller, key), answer in answers.items()
    ]
    writes.add_any(sql.add_accepted, rows, app=app)


async def reply(connection: Connection, caller: str, keys: list[str]) -> bytes | None:
    """Any other answer, under one of these keys."""
    rows = await sql.find.rows(connection, app="", callers=[caller] * len(keys), keys=keys)
    return bytes(rows[0]["reply"]) if rows else None


async def keep_reply(connection: Connection, caller: str, key: str, answer: bytes) -> None:
    await sql.add_reply.rows(connection, caller=caller, key=key, reply=answer)
