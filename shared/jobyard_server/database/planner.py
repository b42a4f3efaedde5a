"""Keeps PostgreSQL from a kind of plan, where it cannot estimate what a statement will meet."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Literal

from asyncpg import Connection

Step = Literal["seqscan", "bitmapscan", "sort"]


@asynccontextmanager
async def avoiding(connection: Connection, *steps: Step) -> AsyncIterator[None]:
    """For some statements within `Database.snapshot`."""
    if steps:
        await connection.execute("".join(f"SET LOCAL enable_{step} = off;" for step in steps))
    yield
    if steps:
        await connection.execute("".join(f"SET LOCAL enable_{step} TO DEFAULT;" for step in steps))


def by_indexes(connection: Connection) -> AbstractAsyncContextManager[None]:
    """For statements that read the first few entries of an index, and must not read the others."""
    return avoiding(connection, "seqscan", "bitmapscan", "sort")
