"""Applies the numbered SQL files that a database does not have yet."""

import asyncio
import logging
import time
from itertools import cycle

import asyncpg

from jobyard.errors import JobyardError, Unavailable
from jobyard.schema.version import MIGRATIONS, mismatch, schema_version
from jobyard.service.database import Database

log = logging.getLogger(__name__)

_LOCK = 0x4A6F6279_00000000

# While a migration waits for a table's lock, all who need that table queue behind it. So it waits briefly,
# lets go of everything, and leaves the services ten times as long to work. The longest wait passes
# `deadlock_timeout`, which is when PostgreSQL cancels an autovacuum that is in the way.
_LOCK_WAIT_SECONDS = (0.1, 0.1, 0.2, 0.5, 1.2)
_REST_FACTOR = 10

_OLDEST_HOLDER = """
    SELECT format('process %s (%s)', pid, concat_ws(', ', a.usename, nullif(a.application_name, '')))
    FROM pg_locks l JOIN pg_class c ON c.oid = l.relation JOIN pg_stat_activity a USING (pid)
    WHERE c.relnamespace = to_regnamespace('jobyard') AND a.datname = current_database()
        AND l.granted AND pid <> pg_backend_pid()
    -- Another role's start time is hidden, and such a session is no service's.
    ORDER BY a.xact_start NULLS FIRST LIMIT 1
"""


async def migrate(connection: asyncpg.Connection) -> int:
    """Returns how many migrations it applied. All of them commit together, and other runs wait."""
    if await connection.fetchval("SHOW server_encoding") != "UTF8":
        raise JobyardError("Jobyard needs a database whose encoding is UTF8")
    # A service that restarts must not wait behind the migration of a newer one.
    if await schema_version(connection) == len(MIGRATIONS):
        return 0
    async with connection.transaction(isolation="read_committed"):
        await connection.execute(
            "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;"
            # If this process freezes while it has locks, its session ends.
            " SET LOCAL idle_in_transaction_session_timeout = '10s';"
            f" SELECT pg_advisory_xact_lock({_LOCK})"
        )
        if not await connection.fetchval("SELECT to_regnamespace('jobyard') IS NOT NULL"):
            await connection.execute("CREATE SCHEMA jobyard")
        await connection.execute(
            "CREATE TABLE IF NOT EXISTS jobyard.migrations"
            " (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        applied = await schema_version(connection)
        if applied > len(MIGRATIONS):
            raise JobyardError(mismatch(applied))
        if applied < len(MIGRATIONS):
            await _apply_when_unhindered(connection, applied)
    return len(MIGRATIONS) - applied


async def _apply_when_unhindered(connection: asyncpg.Connection, applied: int) -> None:
    """Each try is a savepoint, so that the runs of other pods go on waiting and do not take turns with it."""
    for seconds in cycle(_LOCK_WAIT_SECONDS):
        try:
            async with connection.transaction():
                await connection.execute(f"SET LOCAL lock_timeout = '{seconds}s'")
                # Each turn reads this table, so open ones finish first and later ones see the new version.
                await connection.execute("LOCK TABLE jobyard.migrations")
                for number, file in enumerate(MIGRATIONS[applied:], applied + 1):
                    await connection.execute(file.read_text(encoding="utf-8"))
                    await connection.execute("INSERT INTO jobyard.migrations (number) VALUES ($1)", number)
            return
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            await connection.execute("SELECT pg_stat_clear_snapshot()")
            if holder := await connection.fetchval(_OLDEST_HOLDER):
                log.warning("the migration waits for the transaction of PostgreSQL's %s to end", holder)
            await connection.execute("SELECT pg_sleep($1)", seconds * _REST_FACTOR)


async def migrate_when_reachable(url: str) -> int:
    """Waits a minute for PostgreSQL, which may be starting at the same time."""
    database, give_up = Database(url, "jobyard migrate", patience=None), time.monotonic() + 60
    while True:
        try:
            connection = await database.connect()
            break
        except Unavailable:
            if time.monotonic() > give_up:
                raise
        await asyncio.sleep(0.5)
    try:
        return await migrate(connection)
    except asyncpg.PostgresError as error:
        raise JobyardError(f"the migration failed, and changed nothing: {error}") from None
    finally:
        await connection.close()
