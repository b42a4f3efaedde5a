"""What the services need for very many flows that sleep, and for one flow with very many children."""

import asyncio
import time
from dataclasses import dataclass

import psutil

from tests.benchmarks.idle import SETTLE_SECONDS, Idle, watch_idle
from tests.benchmarks.jobyard_app import app, sleeper, with_children
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.pages import CALLS, p95_of
from tests.benchmarks.plan import Plan
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table
from tests.benchmarks.results import Result, Side, at_most
from tests.benchmarks.row import Row
from tests.benchmarks.site import fresh_site
from tests.benchmarks.usage import resident_bytes

SLOTS = 1000
SMALL_SHARE = 20
"""Each figure is held against that of a run with so many times fewer."""

_LOOK_SECONDS = 0.25
_ASLEEP = "SELECT count(*) FROM jobyard.live_jobs WHERE id BETWEEN $1 AND $2 AND reason = 'sleep'"


@dataclass(frozen=True)
class Asleep:
    flows: int
    services: dict[str, Idle]


@dataclass(frozen=True)
class Children:
    children: int
    seconds: float
    peak_bytes: dict[str, int]
    page_seconds: float
    """The p95 of the flow's page, once it has ended."""


async def _sleeping(plan: Plan, url: str) -> list[Asleep]:
    lot, figures = plan.sleeping_flows // SMALL_SHARE, []
    async with fresh_site(url, 0) as site, Jobyard(site, SLOTS).running() as system:
        await system.start_worker()
        for lots in range(1, SMALL_SHARE + 1):
            await _put_to_sleep(system, lot)
            if lots in (1, SMALL_SHARE):
                await system.processes.until("every event", system.events_published)
                # Autovacuum would otherwise do this while PostgreSQL is watched.
                await site.database.execute("VACUUM")
                await site.settle()
                await asyncio.sleep(SETTLE_SECONDS)
                figures.append(Asleep(lot * lots, await watch_idle(system.metered(), plan.idle_seconds)))
        system.processes.check_alive()
        if (asleep := await site.database.fetchval(_ASLEEP, 0, 2**53)) != lot * SMALL_SHARE:
            raise BrokenRun(f"{asleep:,} of {lot * SMALL_SHARE:,} flows are asleep")
    return figures


async def _put_to_sleep(system: Jobyard, flows: int) -> None:
    database = system.site.database
    first = await database.fetchval("SELECT coalesce(max(id), 0) + 1 FROM jobyard.live_jobs")
    await app.enqueue_many(sleeper.prepare() for _ in range(flows))

    async def all_sleep() -> bool:
        await asyncio.sleep(_LOOK_SECONDS)
        return await database.fetchval(_ASLEEP, first, 2**53) == flows

    await system.processes.until("the flows to sleep", all_sleep)


def _sleeping_report(figures: list[Asleep]) -> str:
    rows = [
        (name, f"{each.flows:,}", f"{idle.resident_bytes / 1e6:.0f}", f"{idle.share_of_a_core * 100:.2f}")
        for name in figures[0].services
        for each in figures
        for idle in [each.services[name]]
    ]
    title = "Sleeping flows, with nothing else to do. PostgreSQL's shared pages count once for each process."
    return table(title, ("Service", "Flows", "RSS MB", "% of a core"), rows)


def _sleeping_results(figures: list[Asleep]) -> list[Result]:
    def sides(field: str, scale: float) -> list[Side]:
        totals = [
            sum(getattr(each.services[name], field) for name in _ours(each.services)) for each in figures
        ]
        return [Side(f"{each.flows:,}", total * scale) for each, total in zip(figures, totals, strict=True)]

    (few_bytes, many_bytes), (few_cpu, many_cpu) = (
        sides("resident_bytes", 1e-6),
        sides("share_of_a_core", 100),
    )
    return [
        Result("Sleeping flows: the services' memory", "MB", many_bytes, few_bytes, at_most(1.2)),
        Result("Sleeping flows: the services' CPU", "% of a core", many_cpu, few_cpu, at_most(1.5)),
    ]


def _ours(processes: dict[str, object]) -> list[str]:
    return [name for name in processes if name not in ("PostgreSQL", "NATS")]


async def _children(plan: Plan, url: str) -> list[Children]:
    return [await _run_all(url, children) for children in (plan.children // SMALL_SHARE, plan.children)]


async def _run_all(url: str, children: int) -> Children:
    async with fresh_site(url, 0) as site, Jobyard(site, SLOTS).running() as system:
        await system.start_worker()
        services = {name: psutil.Process(each.pid) for name, each in system.processes.running.items()}
        peaks, began = dict.fromkeys(services, 0), time.monotonic()
        job = await with_children.enqueue(children)

        async def has_ended() -> bool:
            await asyncio.sleep(_LOOK_SECONDS)
            for name, service in services.items():
                peaks[name] = max(peaks[name], resident_bytes(service))
            return not await site.is_empty(f"jobyard.finished_jobs WHERE id = {job.id}")

        ended = await system.processes.until("the flow to end", has_ended, patience=600 + children / 500)
        if (in_order := await job.result()) != children:
            raise BrokenRun(f"the flow got the results of {in_order:,} of {children:,} children in order")
        made = await site.database.fetchval("SELECT count(*) FROM jobyard.jobs WHERE type = 'child'")
        if made != children:
            raise BrokenRun(f"{made:,} jobs were made for {children:,} children")
        page_seconds = await p95_of(system.url, f"jobs/{job.id}", system.token, CALLS)
    return Children(children, ended - began, peaks, page_seconds)


def _children_report(runs: list[Children]) -> str:
    names = list(runs[0].peak_bytes)
    rows = [
        (
            f"{run.children:,}",
            f"{run.children / run.seconds:,.0f}",
            *(f"{run.peak_bytes[name] / 1e6:.0f}" for name in names),
            f"{run.page_seconds * 1000:.0f}",
        )
        for run in runs
    ]
    title = "Children: one `run_all`, whose flow then reads every result. Each service's peak RSS, in MB."
    return table(title, ("Children", "Children/s", *names, "Its page, p95 ms"), rows)


def _children_results(runs: list[Children]) -> list[Result]:
    few, many = runs
    name = max(many.peak_bytes, key=lambda each: many.peak_bytes[each] / few.peak_bytes[each])
    ours, base = (Side(f"{name}, {run.children:,}", run.peak_bytes[name] / 1e6) for run in (many, few))
    return [Result("Children of one flow: the memory that grew most", "MB", ours, base, at_most(1.2))]


LARGE_FLOWS = (
    Row("sleeping", list[Asleep], _sleeping, _sleeping_report, _sleeping_results),
    Row("children", list[Children], _children, _children_report, _children_results),
)
