"""What one run has to itself: an empty database on the shared PostgreSQL, and a folder."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import asyncpg

from tests.benchmarks.starts import Starts


@dataclass(frozen=True)
class Site:
    url: str
    database: asyncpg.Connection
    folder: Path
    starts: Starts

    async def is_empty(self, table: str) -> bool:
        return not await self.database.fetchval(f"SELECT EXISTS (SELECT FROM {table})")


@asynccontextmanager
async def fresh_site(server_url: str, jobs: int) -> AsyncIterator[Site]:
    """A new database each time, so that no run pays for the dead rows of the one before."""
    await _on_server(server_url, "CREATE DATABASE bench")
    url = urlsplit(server_url)._replace(path="/bench").geturl()
    database = await asyncpg.connect(url)
    try:
        with TemporaryDirectory(prefix="jobyard-bench-") as folder:
            yield Site(url, database, Path(folder), Starts(Path(folder), jobs))
    finally:
        await database.close()
        await _on_server(server_url, "DROP DATABASE bench WITH (FORCE)")


async def _on_server(url: str, statement: str) -> None:
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(statement)
    finally:
        await connection.close()
