"""What one run has to itself: an empty database on the shared PostgreSQL, and a folder."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import asyncpg
import psutil

from tests.benchmarks.distance import Distance
from tests.benchmarks.spans import Spans
from tests.benchmarks.starts import Starts


@dataclass(frozen=True)
class Site:
    url: str
    database: asyncpg.Connection
    """The benchmark's own connection, which is never distant."""
    folder: Path
    starts: Starts
    spans: Spans
    distance: Distance
    postgres_pid: int

    @property
    def environment(self) -> dict[str, str]:
        return {"BENCH_DATABASE_URL": self.url, **self.starts.environment, **self.spans.environment}

    async def settle(self) -> None:
        """So that no run meets missing statistics, or pays for writing out what was loaded before it."""
        await self.database.execute("ANALYZE")
        await self.database.execute("CHECKPOINT")

    async def is_empty(self, table: str) -> bool:
        return not await self.database.fetchval(f"SELECT EXISTS (SELECT FROM {table})")


@asynccontextmanager
async def fresh_site(
    server_url: str, jobs: int, name: str = "bench", is_distant: bool = False
) -> AsyncIterator[Site]:
    """A new database each time, so that no run pays for the dead rows of the one before."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="jobyard-bench-")))
        distance = Distance(folder, is_distant)
        stack.enter_context(closing(distance.proxies))
        await _on_server(server_url, f"CREATE DATABASE {name}")
        stack.push_async_callback(_on_server, server_url, f"DROP DATABASE {name} WITH (FORCE)")
        for setting, value in distance.database_settings.items():
            await _on_server(server_url, f"ALTER DATABASE {name} SET {setting} = {value}")

        direct_url = urlsplit(server_url)._replace(path=f"/{name}").geturl()
        database = await asyncpg.connect(direct_url)
        stack.push_async_callback(database.close)
        # This is a commit that needs no table.
        await distance.time_commit(lambda: database.execute("SELECT pg_logical_emit_message(true, '', '')"))
        url = await distance.address("PostgreSQL", direct_url)
        async with connection_to(url) as connection:
            await distance.time_round_trip("PostgreSQL", lambda: connection.execute("SELECT 1"))

        postgres_pid = psutil.Process(database.get_server_pid()).ppid()
        yield Site(url, database, folder, Starts(folder, jobs), Spans(folder), distance, postgres_pid)


async def _on_server(url: str, statement: str) -> None:
    async with connection_to(url) as connection:
        await connection.execute(statement)


@asynccontextmanager
async def connection_to(url: str) -> AsyncIterator[asyncpg.Connection]:
    connection = await asyncpg.connect(url)
    try:
        yield connection
    finally:
        await connection.close()
