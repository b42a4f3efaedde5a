"""What one tenant's huge backlog, held or ready, does to the claim of another tenant's job."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import repeat
from statistics import median
from typing import Any

from jobyard import JobType
from jobyard.bus import Bus
from tests.benchmarks.jobyard_app import app, import_row, ledger, nothing
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.latency import WARM_UP_JOBS
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import fresh_site
from tests.support.puppet import Puppet

MOST_COST = 1.5
TYPE = "/apps/bench/types/import_row"


@dataclass(frozen=True)
class Claims:
    median_seconds: float
    passed_over: int
    """How often the free slot did not go to the other tenant's job."""


async def measure_held(server_url: str, jobs: int, claims: int) -> dict[str, tuple[Claims, Claims]]:
    """For each kind of backlog, the claims before it was there and with it."""
    figures = {}
    # One backlog serves three cases, because limits and pauses apply to jobs that exist.
    async with _trial(server_url, claims) as trial:
        usual, usual_of_another_type = await trial.claims(import_row), await trial.claims(nothing)
        await trial.load(jobs + WARM_UP_JOBS + claims + 1)
        figures["Ready for one tenant"] = usual, await trial.claims(import_row, backlog_runs=True)

        await trial.system.call("POST", f"{TYPE}/pause", {})
        await trial.check_held(jobs)
        figures["Held by a pause"] = usual_of_another_type, await trial.claims(nothing)
        await trial.system.call("POST", f"{TYPE}/resume", {})

        await trial.system.call("PATCH", f"{TYPE}/settings", {"tenant_concurrency": 1})
        await trial.puppet.take()
        await trial.check_held(jobs)
        figures["Held by a limit"] = usual, await trial.claims(import_row)
    async with _trial(server_url, claims) as trial:
        usual = await trial.claims(import_row, queue=ledger.name, key="small")
        await trial.load(jobs + 1, queue=ledger.name, key="big")
        await trial.puppet.take()
        await trial.check_held(jobs)
        figures["Held by one lane"] = usual, await trial.claims(import_row, queue=ledger.name, key="small")
    return figures


@dataclass(frozen=True)
class _Trial:
    system: Jobyard
    puppet: Puppet
    rounds: int

    async def load(self, jobs: int, **options: Any) -> None:
        await app.enqueue_many(repeat(import_row.options(tenant="big", **options).prepare(), jobs))
        await self.system.processes.until("the backlog's events", self.system.events_published)
        # Otherwise PostgreSQL does both in the background, while the claims are timed.
        await self.system.site.database.execute("VACUUM ANALYZE")
        await self.system.site.database.execute("CHECKPOINT")

    async def check_held(self, jobs: int) -> None:
        waiting = await self.system.site.database.fetchval(
            "SELECT count(*) FROM jobyard.jobs WHERE tenant = 'big' AND state = 'waiting'"
        )
        if waiting < jobs or await self.puppet.claim():
            raise BrokenRun(f"the backlog is not held: {waiting:,} of {jobs:,} jobs were waiting")

    async def claims(
        self, job_type: JobType[..., None], backlog_runs: bool = False, **options: Any
    ) -> Claims:
        seconds, passed_over = [], 0
        for _ in range(WARM_UP_JOBS + self.rounds):
            if backlog_runs:
                await self.puppet.run()
            job = await job_type.options(tenant="small", **options).enqueue()
            await self.system.processes.until("the job's event", self.system.events_published)
            began = time.monotonic()
            leases = await self.puppet.offer(1)
            seconds.append(time.monotonic() - began)
            await self.puppet.finish(*leases)
            if [lease.job_id for lease in leases] != [job.id]:
                passed_over += 1
                await job.cancel()
        return Claims(median(seconds[WARM_UP_JOBS:]), passed_over)


@asynccontextmanager
async def _trial(server_url: str, claims: int) -> AsyncIterator[_Trial]:
    async with (
        fresh_site(server_url, 0) as site,
        # The puppet sends no heartbeats, and must keep its job while the benchmark counts the backlog.
        Jobyard(site, slots=0).running(JOBYARD_LEASE="1h") as system,
        Bus(system.nats_url, "benchmark") as bus,
    ):
        puppet = Puppet(bus, app)
        await puppet.open()
        yield _Trial(system, puppet, claims)


def held_report(figures: dict[str, tuple[Claims, Claims]], jobs: int) -> str:
    rows = []
    for case, (usual, behind) in figures.items():
        cost = behind.median_seconds / usual.median_seconds
        times = (f"{each.median_seconds * 1000:.2f}" for each in (usual, behind))
        is_met = cost <= MOST_COST and not behind.passed_over
        rows.append((case, *times, f"{cost:.2f}", str(behind.passed_over), verdict(is_met)))
    title = (
        f"Held: the median time from an offer to the lease of another tenant's job, beside {jobs:,} jobs.\n"
        f"The target is at most {MOST_COST} times the usual, and that this job is never passed over."
    )
    return table(title, ("Backlog", "Usual ms", "With it ms", "Times", "Passed over", "Target"), rows)
