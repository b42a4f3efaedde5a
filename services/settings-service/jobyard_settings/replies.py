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
from jobyard_server import receipts

_CALLER = "settings-service"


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
    done, refused = (hashlib.sha256(encode(each)).hexdigest() for each in (identity, (identity, deadline)))
    if earlier := await receipts.reply(connection, _CALLER, [done, refused]):
        return decode(earlier, Reply[Any]).unwrap()
    if deadline and await connection.fetchval("SELECT clock_timestamp()") > deadline:
        raise Unavailable("the request came after its deadline")
    await connection.execute("SAVEPOINT untouched")
    try:
        digest, answer = done, await carry_out()
    except Refused as refusal:
        if not deadline or isinstance(refusal, Unavailable):
            raise
        await connection.execute("ROLLBACK TO untouched")
        digest, answer = refused, refusal
    await receipts.keep_reply(connection, _CALLER, digest, encode(Reply.of(answer)))
    return answer
