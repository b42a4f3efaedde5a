"""Connections through a pooler such as PgBouncer, where each transaction may get another session."""

from collections.abc import AsyncIterator
from typing import Any

from asyncpg import Connection, Record


class PooledConnection(Connection):
    """Names no prepared statement, since the next session would lack it, or have another of that name."""

    async def cursor(self, query: str, *values: Any, prefetch: int) -> AsyncIterator[Record]:  # type: ignore[override]
        async for row in (await self.prepare(query, name="")).cursor(*values, prefetch=prefetch):
            yield row


POOLED: dict[str, Any] = {"connection_class": PooledConnection, "statement_cache_size": 0}
"""The arguments of `asyncpg.connect` for such a connection."""


async def is_pooled(connection: Connection) -> bool:
    """A pooler greets its clients with a process id of its own making."""
    # A query with no arguments, because that one is not prepared.
    check = f"SELECT WHERE pg_backend_pid() <> {connection.get_server_pid()}"
    return await connection.execute(check, timeout=5) == "SELECT 1"
