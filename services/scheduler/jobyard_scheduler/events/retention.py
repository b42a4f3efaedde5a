"""Deletes the events that are older than `event_retention`, once JetStream has them."""

from jobyard.messages.settings import SYSTEM, SystemSettings
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.loading import app_stamps, catch_up
from jobyard_server.database.pool import Database, Lock
from jobyard_server.database.statements import Statements
from jobyard_server.runtime.loops import repeat

sql = Statements(__file__)

_MOST_ROWS = 500
SECONDS_BETWEEN_LOOKS = 5.0


async def expire_events(database: Database) -> None:
    catalog = Catalog(SYSTEM)

    async def delete_some() -> int:
        async with database.locked(Lock.RETENTION, "") as connection:
            if stamp := (await app_stamps(connection)).get(SYSTEM):
                await catch_up(connection, catalog, stamp)
            # Invalid settings delete nothing.
            if catalog.own.problem or not isinstance(catalog.settings, SystemSettings):
                return 0
            retention = catalog.settings.event_retention
            return await sql.delete.value(connection, retention=retention, most=_MOST_ROWS) or 0

    async def delete_all() -> None:
        while await delete_some() == _MOST_ROWS:
            pass

    await repeat("deleting old events", delete_all, SECONDS_BETWEEN_LOOKS)
