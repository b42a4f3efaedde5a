"""How fast one subscriber with an empty loop body reads a backlog, and what the event log takes for it."""

import asyncio
import time
from dataclasses import dataclass

from jobyard.subscription import subscribe
from tests.benchmarks.drain import drain
from tests.benchmarks.jobyard_app import nothing
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.report import table
from tests.benchmarks.site import fresh_site

LIFE = ("queued", "started", "completed")
_LONE_JOBS = 1_000


@dataclass(frozen=True)
class Subscribing:
    rates: dict[tuple[str, ...], float]
    """Events a second, by the subscriber's filter."""
    bytes_in_batches: float
    bytes_alone: float
    deleted_a_second: float


async def measure_subscribing(server_url: str, jobs: int) -> Subscribing:
    async with fresh_site(server_url, jobs) as site, Jobyard(site, 1_000).running() as system:

        async def log_bytes() -> int:
            await system.processes.until("every event", system.events_published)
            return await site.database.fetchval("SELECT pg_total_relation_size('jobyard.event_log')")

        empty = await log_bytes()
        await system.enqueue_many(jobs)
        await drain(site, system, jobs)
        full = await log_bytes()
        rates = {events: await _read(jobs * len(events), events) for events in (LIFE, ("completed",))}

        # As in a quiet installation, where each event has a row of its own.
        for _ in range(_LONE_JOBS):
            await nothing.options(delay="1h").enqueue()
            await system.processes.until("its event", system.events_published)
        alone = (await log_bytes() - full) / _LONE_JOBS

        await site.database.execute("DELETE FROM jobyard.event_log WHERE first_position > $1", 3 * jobs)
        began = time.monotonic()
        await site.database.execute("DELETE FROM jobyard.event_log")
        await site.database.execute("VACUUM jobyard.event_log")
        return Subscribing(rates, (full - empty) / (3 * jobs), alone, 3 * jobs / (time.monotonic() - began))


async def _read(count: int, events: tuple[str, ...]) -> float:
    began, left = time.monotonic(), count
    async with subscribe(f"bench-{len(events)}", events=events) as subscription, asyncio.timeout(600):
        async for _ in subscription:
            if not (left := left - 1):
                break
    return count / (time.monotonic() - began)


def subscribing_report(found: Subscribing) -> str:
    rows = [(f"Events/s read: {', '.join(events)}", f"{rate:,.0f}") for events, rate in found.rates.items()]
    rows += [
        ("Bytes an event, in large batches", f"{found.bytes_in_batches:,.1f}"),
        ("Bytes an event, one at a time", f"{found.bytes_alone:,.0f}"),
        ("Events/s deleted and vacuumed", f"{found.deleted_a_second:,.0f}"),
    ]
    return table("The event log, and one subscriber with an empty loop body.", ("", "Figure"), rows)
