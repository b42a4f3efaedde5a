"""What a batch with an Idempotency-Key stored, so that its repeat stores nothing, whatever it holds.

An app's turns know only that app's receipts, and the inbox has its own. So the first batch under a key takes
one row for its way, and a batch that would go another way is refused.
"""

from datetime import datetime

from asyncpg import Connection

from jobyard.errors import Conflict
from jobyard.messages.jobs import Accepted
from jobyard.service.statements import Statements

sql = Statements(__file__)

_TAKEN = "another batch has been sent with this Idempotency-Key: give each batch a key of its own"


async def find(connection: Connection, caller: str, key: str) -> Accepted | None:
    row = await sql.find.row(connection, caller=caller, key=key)
    return Accepted(row["ids"], row["existing"]) if row else None


async def keep(connection: Connection, caller: str, key: str, accepted: Accepted) -> None:
    """For a batch that goes into the inbox. The scheduler keeps the receipts of those that it takes."""
    answer = {"ids": accepted.ids, "existing": accepted.existing}
    if not await sql.keep.value(connection, caller=caller, key=key, **answer):
        raise Conflict(_TAKEN)


async def reserve(connection: Connection, caller: str, key: str, app: str) -> None:
    """For a batch that goes to a scheduler. Never undone: one that got no answer may yet be stored."""
    if not await sql.reserve.value(connection, caller=caller, key=key, app=app):
        raise Conflict(_TAKEN)


async def begin_action(connection: Connection, caller: str, key: str) -> tuple[datetime, int | None]:
    """For a bulk action: when it was first asked for, and its count if it has been carried out."""
    row = await sql.begin_action.row(connection, caller=caller, key=key)
    assert row
    return row["created_at"], row["count"]


async def end_action(connection: Connection, caller: str, key: str, count: int) -> None:
    await sql.end_action.rows(connection, caller=caller, key=key, count=count)
