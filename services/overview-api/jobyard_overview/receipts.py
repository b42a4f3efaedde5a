"""What a batch with an Idempotency-Key stored, so that its repeat stores nothing, whatever it holds."""

from asyncpg import Connection

from jobyard.messages.jobs import Accepted
from jobyard.service.statements import Statements

sql = Statements(__file__)


async def find(connection: Connection, caller: str, key: str) -> Accepted | None:
    row = await sql.find.row(connection, caller=caller, key=key)
    return Accepted(row["ids"], row["existing"]) if row else None


async def keep(connection: Connection, caller: str, key: str, accepted: Accepted) -> None:
    """For a batch that goes into the inbox. The scheduler keeps the receipts of those that it takes."""
    await sql.keep.rows(connection, caller=caller, key=key, ids=accepted.ids, existing=accepted.existing)
