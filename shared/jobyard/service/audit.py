"""The audit log, which takes rows from the settings-service and the scheduler."""

from collections.abc import Sequence
from typing import Any

from asyncpg import Connection
from msgspec import Struct

from jobyard.service.statements import Statements

sql = Statements(__file__)


class Audited(Struct, kw_only=True):
    """Who did what. It never holds a job's or a task's arguments."""

    by: str
    action: str
    app: str | None
    kind: str
    name: str
    tenant: str | None = None
    before: Any = None
    after: Any = None
    request_key: str | None = None


async def audit(connection: Connection, records: Sequence[Audited]) -> None:
    if records:
        await sql.add.rows(connection, records=records)
