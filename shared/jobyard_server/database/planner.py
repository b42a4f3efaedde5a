"""Keeps PostgreSQL from a kind of plan, where it cannot estimate what a statement will meet."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from asyncpg import Connection


@asynccontextmanager
async def avoiding(connection: Connection, step: Literal["seqscan", "sort"]) -> AsyncIterator[None]:
    """For some statements within `Database.snapshot`."""
    await connection.execute(f"SET LOCAL enable_{step} = off")
    yield
    await connection.execute(f"SET LOCAL enable_{step} TO DEFAULT")
