"""What open dashboards take from the drain rate."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from itertools import cycle, islice
from statistics import median

import aiohttp

from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.drain import Drain
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import Site
from tests.support.signing_in import session_cookie

MOST_COST = 0.1
_PAGES = (
    "/",
    "/",
    "/",
    "/?app=bench",
    "/jobs",
    "/jobs?state=failed",
    "/jobs?state=running",
    "/tasks",
    "/queues",
)


def watched(slots: int, dashboards: int) -> Contender:
    """Each reader has its own token, and holds a page's live stream open as a browser does."""

    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        async with Jobyard(site, slots).running() as system:
            updates = [0] * dashboards
            readers = [
                asyncio.create_task(_read(system, number, page, updates))
                for number, page in enumerate(islice(cycle(_PAGES), dashboards))
            ]
            yield system
            if not all(updates) or any(reader.done() for reader in readers):
                raise BrokenRun(f"a dashboard was not kept up to date: {updates}")
            for reader in readers:
                reader.cancel()
            await asyncio.wait(readers)

    return Contender("Jobyard", f"{dashboards} dashboards", install)


async def _read(system: Jobyard, number: int, page: str, updates: list[int]) -> None:
    token = await system.call("POST", "/tokens", {"name": f"reader {number}", "role": "operator"})
    headers = {"Accept": "text/event-stream"} | await session_cookie(system.url, token["token"])
    async with aiohttp.ClientSession(headers=headers) as http, http.get(system.url + page) as response:
        async for chunk in response.content.iter_any():
            updates[number] += chunk.count(b"event: content")


def dashboards_report(runs: Mapping[Contender, list[Drain]]) -> str:
    rates = {contender: [run.until_published for run in drains] for contender, drains in runs.items()}
    alone, beside = map(median, rates.values())
    rows = [
        (each.setting, f"{median(own):,.0f}", f"{min(own):,.0f} to {max(own):,.0f}")
        for each, own in rates.items()
    ]
    cost = 1 - beside / alone
    title = f"Dashboards cost {cost:.1%} of the rate. Under {MOST_COST:.0%}: {verdict(cost < MOST_COST)}."
    return table(title, ("Setting", "Jobs/s", "Range"), rows)
