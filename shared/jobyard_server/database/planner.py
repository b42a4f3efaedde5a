"""Keeps PostgreSQL from a kind of plan, where it cannot estimate what a statement will meet."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from asyncpg import Connection

Step = Literal["seqscan", "bitmapscan", "sort"]


@asynccontextmanager
async def avoiding(connection: Connection, *steps: Step) -> AsyncIterator[None]:
    """For some statements within `Database.snapshot`."""
    for step in steps:
        await connection.execute(f"SET LOCAL enable_{step} = off")
    yield
    for step in steps:
        await connection.execute(f"SET LOCAL enable_{step} TO DEFAULT")
