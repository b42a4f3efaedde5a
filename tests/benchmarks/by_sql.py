"""What an enqueue by SQL costs its caller where commits are slow, and how soon its job starts."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from statistics import median

import asyncpg

from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.jobyard_app import nothing
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.latency import measure_latency
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import spread, table, verdict
from tests.benchmarks.rounds import repeated
from tests.benchmarks.site import Site, fresh_site
from tests.benchmarks.usage import CpuMeter, describe_cpu

CLIENTS = 32
# As on a disk that takes 5 ms to sync.
SLOW_COMMITS = {"commit_delay": "5000", "commit_siblings": "0"}
LEAST_RATIO = 0.8
LATEST_START_SECONDS = 0.1

PLAIN = "A plain INSERT"
ENQUEUE = "SELECT jobyard.enqueue('bench', 'nothing', $1, $2)"
ARGS = '{"number": 7}'

Write = Callable[[asyncpg.Connection], Awaitable[object]]
WRITES: dict[str, Write] = {
    PLAIN: lambda pg: pg.fetchval("INSERT INTO orders (details) VALUES ($1) RETURNING id", ARGS),
    "jobyard.enqueue": lambda pg: pg.fetchval(ENQUEUE, ARGS, "{}"),
    "The same with a tenant and an idempotency key": lambda pg: pg.fetchval(
        ENQUEUE, ARGS, f'{{"tenant": "acme", "idempotency_key": "{random.getrandbits(64)}"}}'
    ),
    "The Python client with conn": lambda pg: nothing.options(conn=pg).enqueue(number=7),
}


@dataclass(frozen=True)
class Commits:
    a_second: float
    cpu: dict[str, float]

    def __str__(self) -> str:
        return f"{self.a_second:,.0f} commits/s{describe_cpu(self.cpu)}"


async def measure_commits(server_url: str, name: str, count: int) -> Commits:
    """A scheduler admits the jobs meanwhile. No executor runs."""
    async with (
        fresh_site(server_url, 0) as site,
        Jobyard(site, 0).running() as system,
        AsyncExitStack() as stack,
    ):
        await site.database.execute("CREATE TABLE orders (id bigserial PRIMARY KEY, details jsonb)")
        clients = [await asyncpg.connect(site.url, server_settings=SLOW_COMMITS) for _ in range(CLIENTS)]
        for client in clients:
            stack.push_async_callback(client.close)
        warm_up = 10 * CLIENTS
        await _write(clients, WRITES[name], warm_up)
        meter = CpuMeter(system.metered())
        await _write(clients, WRITES[name], count)
        figure = Commits(count / (time.monotonic() - meter.began), meter.per_job(count, "client"))
        if name != PLAIN:
            await system.processes.until("every job's admission", lambda: site.is_empty("jobyard.inbox"))
            if (stored := len(await system.ids("waiting"))) != warm_up + count:
                raise BrokenRun(f"Jobyard stored {stored:,} of {warm_up + count:,} jobs")
        return figure


async def _write(clients: list[asyncpg.Connection], write: Write, count: int) -> None:
    left = iter(range(count))

    async def keep_writing(client: asyncpg.Connection) -> None:
        for _ in left:
            await write(client)

    await asyncio.gather(*map(keep_writing, clients))


class _BySql(Jobyard):
    async def enqueue(self) -> int:
        return await self.site.database.fetchval(ENQUEUE, ARGS, "{}")


def _by_sql(site: Site) -> AbstractAsyncContextManager[Installation]:
    return _BySql(site, 8).running()


async def by_sql_report(server_url: str, jobs: int, latency_jobs: int, repeats: int) -> str:
    runs = await repeated(list(WRITES), repeats, lambda name: measure_commits(server_url, name, jobs))
    latency = await measure_latency(Contender("Jobyard", "by SQL", _by_sql), server_url, latency_jobs)
    rates = {name: [run.a_second for run in each] for name, each in runs.items()}
    rows = []
    for name, each in rates.items():
        ratio = median(each) / median(rates[PLAIN])
        rows.append(
            (name, f"{median(each):,.0f}", spread(each), f"{ratio:.2f}", verdict(ratio >= LEAST_RATIO))
        )
    title = (
        f"{CLIENTS} clients, whose commits take 5 ms. The target is {LEAST_RATIO} of a plain INSERT's rate."
    )
    return (
        f"{table(title, ('Statement', 'Commits/s', 'Range', 'Ratio', 'Target'), rows)}\n\n"
        f"From the call to the start, when idle: {latency.p50 * 1000:.0f} ms at p50,"
        f" {latency.p99 * 1000:.0f} ms at p99. The target of {LATEST_START_SECONDS * 1000:.0f} ms is"
        f" {verdict(latency.p99 < LATEST_START_SECONDS)}."
    )
