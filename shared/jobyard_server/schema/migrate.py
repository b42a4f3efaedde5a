"""Applies the numbered SQL files that a database does not have yet.

Work that takes long on a large table, such as building an index, goes above the line `-- The services stop
here.` It is done first, one statement at a time, while the older services work on. So it must fit every
released schema, and be safe to do again. What is below that line, in all of the files, commits together.

A user's enqueue that is under way then goes on in its old function's body, so never drop a function or type
that the last release's enqueues use, nor change its name, arguments, result or attributes.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import cycle

import asyncpg

from jobyard.errors import JobyardError, Unavailable
from jobyard.loops import wait_for
from jobyard_server.database.pool import Database
from jobyard_server.schema.version import MIGRATIONS, mismatch, schema_version

log = logging.getLogger(__name__)

SERVICES_STOP = "-- The services stop here.\n"
_CONCURRENTLY = " INDEX CONCURRENTLY "
_LOCK = 0x4A6F6279_00000001
# If this process freezes while it has locks, its session ends.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '10s';
"""
_RECORD_OF_MIGRATIONS = """
    CREATE TABLE IF NOT EXISTS jobyard.migrations (
        number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now()
    );
"""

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


async def migrate_when_reachable(url: str) -> int:
    """Returns how many migrations it applied. Other runs wait for it."""
    database = Database(url, "jobyard migrate", patience=None)
    try:
        async with _connection(database) as connection:
            # A service that restarts must not wait behind the migration of a newer one.
            if await schema_version(connection) == len(MIGRATIONS):
                return 0
            if not database.pooled:
                await connection.execute("SET statement_timeout = 0; SET lock_timeout = 0")
            async with _connection(database) as lock_holder, _as_the_only_run(lock_holder):
                return await migrate(connection)
    except asyncpg.PostgresError as error:
        raise JobyardError(f"the migration failed, and the schema keeps its version: {error}") from None


async def migrate(connection: asyncpg.Connection) -> int:
    """Returns how many migrations it applied."""
    if await connection.fetchval("SHOW server_encoding") != "UTF8":
        raise JobyardError("Jobyard needs a database whose encoding is UTF8")
    applied, script = await schema_version(connection), ""
    if applied > len(MIGRATIONS):
        raise JobyardError(mismatch(applied))
    for number, file in enumerate(MIGRATIONS[applied:], applied + 1):
        ahead, _, rest = file.read_text(encoding="utf-8").rpartition(SERVICES_STOP)
        if not applied:
            script += ahead.replace(_CONCURRENTLY, " INDEX ")
        elif ahead:
            log.info("building the indexes of %s, once all older transactions have ended", file.name)
            await _work_ahead(connection, ahead)
        script += f"{rest};\nINSERT INTO jobyard.migrations (number) VALUES ({number});\n"
    if not applied:
        has_schema = await connection.fetchval("SELECT to_regnamespace('jobyard') IS NOT NULL")
        schema = "" if has_schema else "CREATE SCHEMA jobyard;"
        await connection.execute(f"{_BEGIN} {schema} {_RECORD_OF_MIGRATIONS} {script} COMMIT")
    elif script:
        await _apply_when_unhindered(connection, script)
    return len(MIGRATIONS) - applied


async def _work_ahead(connection: asyncpg.Connection, statements: str) -> None:
    for statement in statements.strip().removesuffix(";").split(";\n"):
        if _CONCURRENTLY in statement:
            await connection.execute(statement)
        else:
            await _apply_when_unhindered(connection, statement)


async def _apply_when_unhindered(connection: asyncpg.Connection, script: str) -> None:
    for seconds in cycle(_LOCK_WAIT_SECONDS):
        try:
            # Each turn reads this table, so open ones finish first and later ones see the new version.
            await connection.execute(
                f"{_BEGIN} SET LOCAL lock_timeout = '{seconds}s'; LOCK TABLE jobyard.migrations;"
                f" {script}; COMMIT"
            )
            return
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            await connection.execute("ROLLBACK")
            if holder := await connection.fetchval(_OLDEST_HOLDER):
                log.warning("the migration waits for the transaction of PostgreSQL's %s to end", holder)
            await asyncio.sleep(seconds * _REST_FACTOR)


@asynccontextmanager
async def _as_the_only_run(connection: asyncpg.Connection) -> AsyncIterator[None]:
    """The lock is that of an open transaction, because a session's lock would not cross a pooler."""
    # It asks again and again, since the other run's index build would wait for a statement that waits for it.
    while await connection.execute(f"{_BEGIN} SELECT WHERE pg_try_advisory_xact_lock({_LOCK})") != "SELECT 1":
        await connection.execute("ROLLBACK")
        await asyncio.sleep(0.2)
    done = asyncio.Event()

    async def show_life() -> None:
        while not done.is_set():
            await connection.execute("SELECT")
            await wait_for(done, 1)

    showing_life = asyncio.create_task(show_life())
    try:
        yield
    finally:
        done.set()
        await asyncio.gather(showing_life, return_exceptions=True)


@asynccontextmanager
async def _connection(database: Database) -> AsyncIterator[asyncpg.Connection]:
    """Waits a minute for PostgreSQL, which may be starting at the same time."""
    give_up = time.monotonic() + 60
    while True:
        try:
            connection = await database.connect()
            break
        except Unavailable:
            if time.monotonic() > give_up:
                raise
        await asyncio.sleep(0.5)
    try:
        yield connection
    finally:
        await connection.close()
