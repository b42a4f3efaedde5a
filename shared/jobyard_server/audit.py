"""The audit log, which takes rows from the settings-service and the scheduler."""

from collections.abc import Sequence

from asyncpg import Connection

from jobyard_server.audited import Audited
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def audit(connection: Connection, records: Sequence[Audited]) -> None:
    if records:
        await sql.add.rows(connection, records=records)
