"""Carries out a request once, however many copies of it arrive.

A replica that has stalled still holds the copies that it was given, and reads them after later requests.
"""

import hashlib
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from asyncpg import Connection

from jobyard.errors import Refused, Unavailable
from jobyard.messages.codec import decode, encode
from jobyard.messages.replies import Reply
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_BATCH = 5_000


async def once(
    connection: Connection,
    identity: tuple[str, ...] | None,
    deadline: datetime | None,
    carry_out: Callable[[], Awaitable[object]],
) -> object:
    """Within a lock that all its copies take. A refusal that it records is returned, so that this commits."""
    if not identity:
        return await carry_out()
    # A refusal holds only for the copies with this deadline: the caller may try the same key again.
    done, refused = (hashlib.sha256(encode(each)).digest() for each in (identity, (identity, deadline)))
    if earlier := await sql.find.value(connection, done=done, refused=refused):
        return decode(earlier, Reply[Any]).unwrap()
    if deadline and await sql.has_passed.value(connection, deadline=deadline):
        raise Unavailable("the request came after its deadline")
    await connection.execute("SAVEPOINT untouched")
    try:
        digest, answer = done, await carry_out()
    except Refused as refusal:
        if not deadline or isinstance(refusal, Unavailable):
            raise
        await connection.execute("ROLLBACK TO untouched")
        digest, answer = refused, refusal
    await sql.keep.rows(connection, digest=digest, reply=encode(Reply.of(answer)))
    return answer


async def delete_old(database: Database) -> None:
    async with database.connection() as connection:
        while len(await sql.delete_old.rows(connection, most=_BATCH)) == _BATCH:
            pass
