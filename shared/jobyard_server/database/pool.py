"""Connections to PostgreSQL that are replaced when they break or go silent."""

import asyncio
import logging
import socket
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from enum import IntEnum
from typing import Any

import asyncpg
import msgspec
from asyncpg import Connection

from jobyard.errors import Refused, Unavailable
from jobyard_server.database.health import (
    OUTAGES,
    Health,
    Trouble,
    of_all_hosts,
    trouble_connecting,
    trouble_in_use,
)
from jobyard_server.database.hosts import url_for_each_host
from jobyard_server.database.libpq import target_of
from jobyard_server.database.pooler import POOLED, is_pooled
from jobyard_server.schema.version import MIGRATIONS, mismatch, schema_version

log = logging.getLogger(__name__)

# With these, a statement reaches its rows through an index, whatever the statistics say: a plan made while a
# table was empty must still suit it with millions of rows.
_PLANNERS_CHOICES = ("seqscan", "bitmapscan", "hashjoin", "mergejoin", "material")
_BY_INDEX = (
    *(f"enable_{each} = off" for each in _PLANNERS_CHOICES),
    "jit = off",
    "plan_cache_mode = force_generic_plan",
)
# The timeouts end the session of a client that has frozen.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED;" + "".join(
    f"SET LOCAL {each};"
    for each in (*_BY_INDEX, "idle_in_transaction_session_timeout = '5s'", "tcp_user_timeout = '5s'")
)
_FREE_PLANNER = "".join(f"SET LOCAL enable_{each} = on;" for each in _PLANNERS_CHOICES)
# It takes the lock only on the right schema. A migration waits for all who have read this table, so no
# change of an older Jobyard commits after it.
_IF_SCHEMA_FITS = f"FROM jobyard.migrations HAVING count(*) = {len(MIGRATIONS)}"
_SCHEMA_CHECK_SECONDS = 1
_MOST_CONNECTIONS = 10
_CONNECTING_ERRORS = (
    *OUTAGES,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.TargetServerAttributeNotMatched,
)
# Each mix of a turn's writes is a statement of its own, and some are longer than asyncpg would keep.
_DIRECT: dict[str, Any] = {"statement_cache_size": 300, "max_cacheable_statement_size": 0}
# No timeout of PostgreSQL's ends a session whose client fell silent halfway through sending a statement.
_END_SILENT_HOLDER = """
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND (classid, objid, objsubid) = ($1, $2, 2) AND granted
        AND datname = current_database() AND usename = session_user
        AND wait_event_type = 'Client' AND state_change < clock_timestamp() - $3::interval
"""


class Lock(IntEnum):
    """The first key of each kind of advisory lock."""

    APP = 0x4A590001
    RELAY = 0x4A590002
    REQUEST = 0x4A590003
    RETENTION = 0x4A590004
    EVENT_LOG = 0x4A590005
    SUBSCRIBER = 0x4A590006
    FIGURES = 0x4A590007


async def also_lock(connection: Connection, lock: Lock, name: str) -> None:
    """Waits for a second lock, within `Database.locked`."""
    await connection.execute("SELECT pg_advisory_xact_lock($1, $2)", lock, lock_key(name))


def lock_key(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


def _set_socket_options(connection: Connection, options: list[tuple[int, int, int]]) -> None:
    link = connection._transport.get_extra_info("socket")  # type: ignore[attr-defined]
    if link and link.family != socket.AF_UNIX:
        for option in options:
            link.setsockopt(*option)


class Database:
    """A small pool. asyncpg's own closes idle connections politely, which hangs on a silent link."""

    def __init__(self, url: str, name: str, *, patience: float | None = 8, by_index: bool = False) -> None:
        """With `by_index`, sessions keep the settings of `by_index()`, which saves two round trips."""
        self._is_by_index = by_index
        self._target = target_of(url)
        self._urls, self._name, self._patience = url_for_each_host(self._target.url), name, patience
        self._last_url: str | None = None
        self._places = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._idle: list[Connection] = []
        self._in_use: set[Connection] = set()
        self._begin = _BEGIN
        self.health = Health()
        self.pooled = self._target.is_pooled
        """Whether the latest connection went through a pooler."""
        self.wrong_schema: str | None = None
        """What is wrong with the schema, if it does not fit this Jobyard."""
        self._next_schema_check = 0.0

    async def connect(self) -> Connection:
        """A connection of the caller's own, to a database that may have no schema yet."""
        troubles: dict[str, Trouble] = {}
        # The host that worked last comes first, so that a silent one does not delay every connection.
        for url in sorted(self._urls, key=lambda each: each != self._last_url):
            try:
                while not (connection := await self._open(url)):
                    pass
            except _CONNECTING_ERRORS as error:
                troubles[url] = trouble_connecting(error)
            else:
                self._last_url = url
                return connection
        raise self.health.failed(of_all_hosts([troubles[url] for url in self._urls]))

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Raises `Unavailable` for any outage, on entry or within."""
        async with self._places:
            if self.wrong_schema and time.monotonic() < self._next_schema_check:
                raise self.health.failed(Trouble(self.wrong_schema))
            while self._idle and self._idle[-1].is_closed():
                self._idle.pop()
            fresh = not self._idle
            connection = await self.connect() if fresh else self._idle.pop()
            self._in_use.add(connection)
            reusable = False
            try:
                if fresh or time.monotonic() >= self._next_schema_check:
                    await self._check_schema(connection)
                if fresh:
                    await self._prepare(connection)
                try:
                    yield connection
                except Refused:
                    reusable = True
                    raise
                reusable = True
            except Exception as error:
                if isinstance(error, OUTAGES) or connection.is_closed():
                    self.close()
                    raise self.health.failed(trouble_in_use(error)) from None
                raise
            finally:
                self._in_use.remove(connection)
                if reusable and not connection.is_closed() and not connection.is_in_transaction():
                    self._idle.append(connection)
                    if not self.wrong_schema:
                        self.health.worked()
                else:
                    connection.terminate()

    @asynccontextmanager
    async def by_index(self) -> AsyncIterator[Connection]:
        """For statements that must not depend on statistics. They need not share a transaction."""
        async with self.connection() as connection:
            is_set_up = self._is_by_index and not self.pooled
            if not is_set_up:
                await connection.execute(self._begin)
            yield connection
            if not is_set_up:
                await connection.execute("COMMIT")

    @asynccontextmanager
    async def locked(self, lock: Lock, name: str, *, is_urgent: bool = False) -> AsyncIterator[Connection]:
        """A transaction that has waited for the lock. It commits unless the body raises.

        A holder whose client is silent is ended after five seconds or, if this is urgent, within one.
        """
        async with self.connection() as connection:
            taken = await self._take(connection, lock, lock_key(name), is_urgent)
            try:
                if taken != "SELECT 1":
                    await self._check_schema(connection)
                    raise Unavailable("the schema is changing")
                yield connection
            except Refused:
                await connection.execute("ROLLBACK")
                raise
            await connection.execute("COMMIT")

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Connection]:
        """A transaction for reading, all of whose statements see the same moment."""
        async with (
            self.connection() as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            await connection.execute(
                f"{_FREE_PLANNER} SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_custom_plan;"
                " SET LOCAL work_mem = '32MB'"
            )
            yield connection

    def close(self) -> None:
        """Drops the idle connections. After an outage they are as dead as the one that showed it."""
        while self._idle:
            self._idle.pop().terminate()

    def abort(self) -> None:
        """Also drops the connections in use, whose users get `Unavailable`."""
        self.close()
        for connection in self._in_use:
            connection.terminate()

    async def _take(self, connection: Connection, lock: Lock, key: int, is_urgent: bool) -> str:
        """Waits a little at a time, so that no session goes on waiting for a client that has given up."""
        began, wait, silence = time.monotonic(), "250ms" if is_urgent else "1s", 0.5 if is_urgent else 5
        take = f"pg_advisory_xact_lock({lock:d}, {key}), set_config('lock_timeout', '0', true)"
        while True:
            try:
                return await connection.execute(
                    f"{self._begin} SET LOCAL lock_timeout = '{wait}'; SELECT {take} {_IF_SCHEMA_FITS}"
                )
            except asyncpg.LockNotAvailableError:
                await connection.execute("ROLLBACK")
                await connection.execute(_END_SILENT_HOLDER, lock, key, timedelta(seconds=silence))
            if self._patience and time.monotonic() - began > self._patience:
                raise TimeoutError

    async def _open(self, url: str) -> Connection | None:
        """None if it turns out to need the other kind of connection, which the next call makes."""
        pooled = self.pooled
        connection = await self._dial(url, POOLED if pooled else _DIRECT)
        try:
            _set_socket_options(connection, self._target.socket_options)
            self.pooled = self._target.is_pooled or await is_pooled(
                connection, lambda: self._dial(url, POOLED), was_pooled=pooled
            )
        except BaseException:
            connection.terminate()
            raise
        if self.pooled == pooled:
            return connection
        log.info("PostgreSQL is %s", "behind a pooler" if self.pooled else "no longer behind a pooler")
        connection.terminate()
        return None

    async def _dial(self, url: str, kind: dict[str, Any]) -> Connection:
        connection: Connection = await asyncpg.connect(
            url,
            timeout=self._target.connect_seconds,
            command_timeout=self._patience,
            # The zone shows in times that SQL writes as JSON, and decides how long a day is.
            server_settings={"application_name": self._name, "timezone": "UTC"},
            **kind,
        )
        return connection

    async def _check_schema(self, connection: Connection) -> None:
        version = await schema_version(connection)
        self._next_schema_check = time.monotonic() + _SCHEMA_CHECK_SECONDS
        self.wrong_schema = None if version == len(MIGRATIONS) else mismatch(version)
        if self.wrong_schema:
            raise self.health.failed(Trouble(self.wrong_schema))

    async def _prepare(self, connection: Connection) -> None:
        if await connection.fetchval("SHOW synchronous_commit") == "off":
            self._begin = f"{_BEGIN} SET LOCAL synchronous_commit = on;"
        if self._is_by_index and not self.pooled:
            # Outside a transaction too, a turn must be durable, and see the present once it has its lock.
            settings = self._begin.partition(";")[2].replace("SET LOCAL", "SET")
            await connection.execute(f"{settings} SET default_transaction_isolation = 'read committed'")
        # json passes through as bytes; jsonb holds Jobyard's own small documents.
        await connection.set_type_codec(
            "json", schema="pg_catalog", encoder=bytes, decoder=bytes, format="binary"
        )
        await connection.set_type_codec(
            "jsonb",
            schema="pg_catalog",
            encoder=lambda value: b"\x01" + msgspec.json.encode(value),
            decoder=lambda data: msgspec.json.decode(data[1:]),
            format="binary",
        )
