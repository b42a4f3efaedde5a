"""Finds out whether PostgreSQL takes connections and writes, without waiting for a job to need them."""

import asyncio

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.errors import Unavailable
from jobyard.messages import subjects
from jobyard_server.database.health import DISK_FULL, NO_RIGHTS, READ_ONLY
from jobyard_server.database.pool import Database
from jobyard_server.runtime.loops import repeat

# This spills about 1 MB into a temporary file beside the tables. So it needs no right, and leaves nothing.
_NEED_SPACE = "SET LOCAL work_mem = '64kB'; SELECT count(*) FROM generate_series(1, 80000)"
HAS_ALL_RIGHTS = """
    SELECT bool_and(has) FROM (
        SELECT has_table_privilege(oid, needed)
        FROM pg_class, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) needed
        WHERE relnamespace = 'jobyard'::regnamespace AND relkind IN ('r', 'p')
        UNION ALL
        SELECT has_function_privilege(oid, 'EXECUTE')
        FROM pg_proc WHERE pronamespace = 'jobyard'::regnamespace
    ) rights (has)
"""


async def check_while_in_trouble(database: Database, bus: Bus) -> None:
    """A service that has little to write would not notice a full disk, so the others tell it to look."""
    was_told, health = asyncio.Event(), database.health

    async def hear(_: Msg) -> None:
        was_told.set()

    async def check_if_needed() -> None:
        if not (health.needs_check or was_told.is_set()):
            return
        was_told.clear()
        try:
            await _check(database)
        except Unavailable:
            if health.complaint in (DISK_FULL.words, READ_ONLY.words):
                await bus.publish(subjects.cannot_write())
        else:
            health.worked(was_check=True)

    await bus.listen(subjects.cannot_write(), hear)
    await repeat("checking PostgreSQL", check_if_needed, 0.5)


async def _check(database: Database) -> None:
    # Only a new connection shows whether one is admitted, and has the settings that are now in force.
    database.close()
    async with database.connection() as connection:
        if await connection.fetchval("SHOW transaction_read_only") == "on":
            raise database.health.failed(READ_ONLY)
        if NO_RIGHTS in database.health.troubles and not await connection.fetchval(HAS_ALL_RIGHTS):
            raise database.health.failed(NO_RIGHTS)
        await connection.execute(_NEED_SPACE)
