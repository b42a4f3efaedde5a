"""A database whose clock stands still until it is moved.

Jobyard takes every time that decides anything from PostgreSQL's `now()` and `clock_timestamp()`. Here the
search path finds other functions of those names first.
"""

import asyncio
import secrets
from collections import defaultdict
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import asyncpg
import uvloop

from jobyard_server.database.pool import Database
from jobyard_server.schema.migrate import migrate_when_reachable
from tests.support.databases import script_that_restores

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


class SimulatedDatabase:
    def __init__(self, url, reset):
        self.url, self._reset = url, reset
        self.runner, self.pool = None, self._new_pool()
        """Its sessions keep their plans from one test or run to the next."""
        self.idle = defaultdict(list)

    def _new_pool(self):
        return Database(self.url, "simulation", by_index=True)

    def close(self):
        self.pool.close()
        for connection in self.idle.pop(self.url, ()):
            connection.terminate()

    @contextmanager
    def in_own_loop(self):
        """For the state machine, which is not a coroutine."""
        usual = self.pool
        try:
            with (
                asyncio.Runner(loop_factory=uvloop.new_event_loop) as self.runner,
                closing(self._new_pool()) as self.pool,
            ):
                yield
        finally:
            self.runner, self.pool = None, usual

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
        reset = await script_that_restores(connection)
        await connection.close()
        return cls(url, f"{reset}; SELECT setval('clock.microseconds', 0)")

    async def empty(self, connection):
        """Makes it as it was when new, in a small part of the time that a new one takes."""
        await connection.execute(self._reset)


async def set_clock(connection, time):
    await connection.execute(
        "SELECT setval('clock.microseconds', $1)", (time - START) // timedelta.resolution
    )
