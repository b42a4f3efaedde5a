"""The tests' databases, which are copies of the template `jobyard`."""

import asyncio
import secrets
from collections import defaultdict
from contextlib import asynccontextmanager

import asyncpg

_TABLES = """
    SELECT oid::regclass::text, relkind::text FROM pg_class
    WHERE relnamespace = 'jobyard'::regnamespace AND relkind IN ('r', 'S')
"""
_CATALOGS = ("namespace", "class", "attribute", "constraint", "trigger", "proc", "statistic")
_VERSIONS = "(SELECT (count(*), sum(xmin::text::bigint)) FROM pg_{})"
# It changes with the schema, grants, statistics and the database's settings, and once a table is large.
_SHAPE = f"""
    SELECT {", ".join(map(_VERSIONS.format, _CATALOGS))},
        (SELECT (sum(relpages), sum(reltuples), max(pg_relation_size(oid)) > 500000) FROM pg_class
            WHERE relnamespace = to_regnamespace('jobyard')),
        (SELECT count(*) FROM pg_db_role_setting WHERE setdatabase IN (0, d.oid)), d.xmin
    FROM pg_database d WHERE datname = current_database()
"""
_END_OTHER_SESSIONS = """
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE datname = $1 AND pid <> ALL ($2)
"""


async def script_that_restores(connection):
    """SQL that makes the rows and sequences as they are now, in a small part of the time of a new copy."""
    script = ["SET LOCAL session_replication_role = replica"]
    for table, kind in await connection.fetch(_TABLES):
        if kind == "S":
            value, is_called = await connection.fetchrow(f"SELECT last_value, is_called FROM {table}")
            script.append(f"SELECT setval('{table}', {value}, {is_called})")
            continue
        script.append(f"DELETE FROM {table}")
        if rows := await connection.fetchval(f"SELECT quote_literal(array_agg(t)) FROM {table} t"):
            script.append(
                f"INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM unnest({rows}::{table}[])"
            )
    return ";".join(script)


class Copy:
    async def create(self, postgres):
        self._name, base = f"test_{secrets.token_hex(4)}", postgres.url.rpartition("/")[0]
        self.url = f"{base}/{self._name}"
        self._admin = await asyncpg.connect(f"{base}/postgres", ssl=False)
        await self._admin.execute(f"CREATE DATABASE {self._name} TEMPLATE jobyard STRATEGY file_copy")

    async def drop(self):
        await self._admin.execute(f"DROP DATABASE {self._name} WITH (FORCE)")
        await self._admin.close()


@asynccontextmanager
async def own_database(postgres):
    copy = Copy()
    await copy.create(postgres)
    yield copy.url
    await copy.drop()


class ReusedDatabase(Copy):
    """Serves one test after another, each with the rows of a new copy.

    It keeps their idle connections, since a new session spends more on reading the catalogs and on planning
    than most tests spend on anything else. A test that changes more than rows leaves a new copy to the next.
    """

    def __init__(self, postgres):
        self._postgres, self.url = postgres, None
        self.idle = defaultdict(list)
        """Open connections, by who may use them."""

    async def make_ready(self):
        if self.url:
            await self._end_other_sessions()
            if not self._own.is_closed() and await self._own.fetchrow(_SHAPE) == self._shape:
                await self._own.execute(self._restore)
                return
            await self.drop()
        await self.create(self._postgres)
        self._own = await asyncpg.connect(self.url, ssl=False)
        self._restore, self._shape = await script_that_restores(self._own), await self._own.fetchrow(_SHAPE)

    async def drop(self):
        if self.url:
            for connection in self._kept():
                connection.terminate()
            self.idle.clear()
            self.url = None
            await super().drop()

    def _kept(self):
        return [self._own, *(each for kept in self.idle.values() for each in kept)]

    async def _end_other_sessions(self):
        """The last statement of a service that has stopped could otherwise commit during the next test."""
        kept = [each.get_server_pid() for each in self._kept() if not each.is_closed()]
        while await self._admin.fetchval(_END_OTHER_SESSIONS, self._name, kept):
            await asyncio.sleep(0.01)
