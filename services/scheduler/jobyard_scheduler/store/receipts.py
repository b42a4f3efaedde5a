"""Reads what earlier requests were answered."""

from collections.abc import Collection, Sequence

from asyncpg import Connection

from jobyard.messages.jobs import Accepted
from jobyard_scheduler.rules.admission import SentKey, receipt_keys
from jobyard_scheduler.rules.changes import ReceiptKey
from jobyard_server.database.statements import Statements
from jobyard_server.old_receipts import were_made_for

sql = Statements(__file__)


async def stored(
    connection: Connection, app: str, keys: Collection[ReceiptKey]
) -> dict[ReceiptKey, Accepted]:
    if not keys:
        return {}
    callers, request_keys = zip(*keys, strict=True)
    rows = await sql.stored.rows(connection, app=app, callers=callers, keys=request_keys)
    return {(caller, key): Accepted(ids, existing) for caller, key, ids, existing in rows}


async def of_enqueues(
    connection: Connection, app: str, sent: Sequence[SentKey]
) -> dict[ReceiptKey, Accepted]:
    """By scoped key, also where a receipt under the bare key holds."""
    found = await stored(connection, app, receipt_keys(sent))
    for each in sent:
        if (old := found.get(each.bare)) and all(await were_made_for(connection, old.ids, each.jobs)):
            found.setdefault(each.scoped, old)
    return found
