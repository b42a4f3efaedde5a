"""Deletes the events that are older than `event_retention`, once JetStream has them."""

from jobyard.messages.settings import SYSTEM
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.loading import system_settings
from jobyard_server.database.pool import Database, Lock
from jobyard_server.database.statements import Statements
from jobyard_server.runtime.loops import repeat

sql = Statements(__file__)

_MOST_ROWS = 500
_SECONDS_BETWEEN_LOOKS = 5.0


async def expire_events(database: Database) -> None:
    catalog = Catalog(SYSTEM)

    async def delete_some() -> int:
        async with database.locked(Lock.RETENTION, "") as connection:
            if not (settings := await system_settings(connection, catalog)):
                return 0
            deleted = await sql.delete.value(connection, retention=settings.event_retention, most=_MOST_ROWS)
            return deleted or 0

    async def delete_all() -> None:
        while await delete_some() == _MOST_ROWS:
            pass

    await repeat("deleting old events", delete_all, _SECONDS_BETWEEN_LOOKS)
