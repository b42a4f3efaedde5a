"""What one run has to itself: an empty database on the shared PostgreSQL, and a folder."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import asyncpg
import psutil

from tests.benchmarks.starts import Starts


@dataclass(frozen=True)
class Site:
    url: str
    database: asyncpg.Connection
    folder: Path
    starts: Starts
    postgres_pid: int

    @property
    def environment(self) -> dict[str, str]:
        return {"BENCH_DATABASE_URL": self.url, **self.starts.environment}

    async def settle(self) -> None:
        """So that no run meets missing statistics, or pays for writing out what was loaded before it."""
        await self.database.execute("ANALYZE")
        await self.database.execute("CHECKPOINT")

    async def is_empty(self, table: str) -> bool:
        return not await self.database.fetchval(f"SELECT EXISTS (SELECT FROM {table})")


@asynccontextmanager
async def fresh_site(server_url: str, jobs: int, name: str = "bench") -> AsyncIterator[Site]:
    """A new database each time, so that no run pays for the dead rows of the one before."""
    await _on_server(server_url, f"CREATE DATABASE {name}")
    url = urlsplit(server_url)._replace(path=f"/{name}").geturl()
    database = await asyncpg.connect(url)
    try:
        with TemporaryDirectory(prefix="jobyard-bench-") as folder:
            postgres_pid = psutil.Process(database.get_server_pid()).ppid()
            yield Site(url, database, Path(folder), Starts(Path(folder), jobs), postgres_pid)
    finally:
        await database.close()
        await _on_server(server_url, f"DROP DATABASE {name} WITH (FORCE)")


async def _on_server(url: str, statement: str) -> None:
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(statement)
    finally:
        await connection.close()
