"""Connections through a pooler such as PgBouncer, where each transaction may get another session."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from asyncpg import Connection, Record

_OWN_SESSION = """
    SELECT pid, extract(epoch FROM clock_timestamp() - backend_start)::float8 AS age
    FROM pg_stat_activity WHERE pid = pg_backend_pid()
"""


class PooledConnection(Connection):
    """Names no prepared statement, since the next session would lack it, or have another of that name."""

    async def cursor(self, query: str, *values: Any, prefetch: int) -> AsyncIterator[Record]:  # type: ignore[override]
        async for row in (await self.prepare(query, name="")).cursor(*values, prefetch=prefetch):
            yield row


POOLED: dict[str, Any] = {"connection_class": PooledConnection, "statement_cache_size": 0}
"""The arguments of `asyncpg.connect` for such a connection."""


async def is_pooled(
    connection: Connection, connect: Callable[[], Awaitable[Connection]], *, was_pooled: bool
) -> bool:
    """A pooler greets its clients with a process id of its own making, and so do some plain proxies.

    In doubt it is a pooler, since all that works through one also works without.
    """
    if not await _finds(connection, f"WHERE pg_backend_pid() <> {connection.get_server_pid()}"):
        return False
    try:
        return was_pooled or not await _sessions_come_and_go_with_clients(connection, connect)
    except TimeoutError:
        return True


async def _sessions_come_and_go_with_clients(
    connection: Connection, connect: Callable[[], Awaitable[Connection]]
) -> bool:
    began = time.monotonic()
    other = await connect()
    try:
        [first], [second] = [await other.fetch(_OWN_SESSION, timeout=2) for _ in range(2)]
        if first["pid"] != second["pid"] or second["age"] > time.monotonic() - began:
            return False
    finally:
        other.terminate()
    for _ in range(20):
        await asyncio.sleep(0.05)
        if not await _finds(connection, f"FROM pg_stat_activity WHERE pid = {first['pid']:d}"):
            return True
    return False


async def _finds(connection: Connection, clauses: str) -> bool:
    # A query with no arguments, because that one is not prepared.
    return await connection.execute(f"SELECT {clauses}", timeout=5) == "SELECT 1"
