"""A database whose clock stands still until it is moved.

Jobyard takes every time that decides anything from PostgreSQL's `now()` and `clock_timestamp()`. Here the
search path finds other functions of those names first.
"""

import asyncio
import secrets
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import asyncpg
import uvloop

from jobyard_server.database.pool import Database
from jobyard_server.schema.migrate import migrate_when_reachable

START = datetime(2030, 1, 1, tzinfo=UTC)

_CLOCK = f"""
    CREATE SCHEMA clock;
    CREATE SEQUENCE clock.microseconds MINVALUE 0 START 0;
    CREATE FUNCTION clock.now() RETURNS timestamptz STABLE LANGUAGE sql
        RETURN '{START}'::timestamptz + (SELECT last_value FROM clock.microseconds) * interval '1 us';
    CREATE FUNCTION clock.clock_timestamp() RETURNS timestamptz LANGUAGE sql RETURN clock.now();
"""
_FUNCTIONS_WITH_OWN_PATH = """
    SELECT oid::regprocedure::text FROM pg_proc
    WHERE pronamespace = 'jobyard'::regnamespace AND proconfig::text LIKE '%search_path%'
"""
_TABLES = """
    SELECT oid::regclass::text, relkind::text FROM pg_class
    WHERE relnamespace = 'jobyard'::regnamespace AND relkind IN ('r', 'S')
"""


class SimulatedDatabase:
    def __init__(self, url, reset):
        self.url, self._reset = url, reset
        self.runner = self.kept_pool = None

    def new_pool(self):
        return Database(self.url, "simulation", by_index=True)

    @contextmanager
    def keeping_connections(self):
        """For many runs, which would otherwise spend most of their time on planning the same statements."""
        try:
            with (
                asyncio.Runner(loop_factory=uvloop.new_event_loop) as self.runner,
                closing(self.new_pool()) as self.kept_pool,
            ):
                yield
        finally:
            self.runner = self.kept_pool = None

    @classmethod
    async def create(cls, server_url):
        name, base = f"simulation_{secrets.token_hex(4)}", server_url.rpartition("/")[0]
        admin = await asyncpg.connect(f"{base}/postgres")
        await admin.execute(f"CREATE DATABASE {name}")
        await admin.execute(f"ALTER DATABASE {name} SET search_path = clock, pg_catalog")
        await admin.close()
        connection = await asyncpg.connect(url := f"{base}/{name}")
        await connection.execute(_CLOCK)
        await migrate_when_reachable(url)
        for (function,) in await connection.fetch(_FUNCTIONS_WITH_OWN_PATH):
            await connection.execute(f"ALTER FUNCTION {function} SET search_path = clock, pg_catalog")
        reset = ["SELECT setval('clock.microseconds', 0)"]
        for table, kind in await connection.fetch(_TABLES):
            if kind == "S":
                value, is_called, _ = await connection.fetchrow(
                    f"SELECT last_value, is_called, 0 FROM {table}"
                )
                reset.append(f"SELECT setval('{table}', {value}, {is_called})")
            elif not await connection.fetchval(f"SELECT EXISTS (SELECT FROM {table})"):
                reset.append(f"DELETE FROM {table}")
        await connection.close()
        return cls(url, ";".join(["SET LOCAL session_replication_role = replica", *reset]))

    async def empty(self, connection):
        """Makes it as it was when new, in a small part of the time that a new one takes."""
        await connection.execute(self._reset)


async def set_clock(connection, time):
    await connection.execute(
        "SELECT setval('clock.microseconds', $1)", (time - START) // timedelta.resolution
    )
