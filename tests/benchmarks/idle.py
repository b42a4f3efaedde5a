"""What each service costs while there is nothing to do."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

import psutil

from jobyard import App
from jobyard.bus import Bus
from jobyard.messages import subjects
from tests.benchmarks.jobyard_app import nothing
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import fresh_site
from tests.benchmarks.usage import cpu_seconds, family, resident_bytes

SETTLE_SECONDS = 2
IDLE_BYTES = 100e6
IDLE_SHARE, MANY_APPS_SHARE = 0.02, 0.03


@dataclass(frozen=True)
class Idle:
    """A service with its child processes. Pages that they share count once for each."""

    processes: int
    resident_bytes: int
    share_of_a_core: float


async def measure_idle(server_url: str, seconds: float, apps: int) -> dict[str, Idle]:
    async with fresh_site(server_url, 1) as site, Jobyard(site, slots=8).running() as system:
        async with Bus(system.nats_url, "benchmark") as bus:
            for number in range(1, apps):
                await _add_app(bus, f"app-{number}")
        # One job first, so that whatever is loaded or started on first use is counted.
        await system.start_worker()
        await system.enqueue()
        await system.processes.until("the job to start", site.starts.complete)
        await system.processes.until("its outcome", system.outcomes_recorded)
        await asyncio.sleep(SETTLE_SECONDS)
        pids = {name: process.pid for name, process in system.processes.running.items()}
        services = await watch_idle(pids, seconds)
        system.processes.check_alive()
        return services


async def watch_idle(pids: Mapping[str, int], seconds: float) -> dict[str, Idle]:
    services = {name: psutil.Process(pid) for name, pid in pids.items()}
    before = {name: cpu_seconds(service) for name, service in services.items()}
    began = time.monotonic()
    await asyncio.sleep(seconds)
    elapsed = time.monotonic() - began
    return {
        name: Idle(len(family(each)), resident_bytes(each), (cpu_seconds(each) - before[name]) / elapsed)
        for name, each in services.items()
    }


async def _add_app(bus: Bus, name: str) -> None:
    """It has had a turn, so the scheduler has loaded it."""
    app = App(name)
    job_type = app.job(nothing.handler)
    await bus.request(subjects.settings(name, "register"), app.declaration().pack(), bool)
    await (await job_type.enqueue()).cancel()
    await app.close()


def idle_report(services: Mapping[str, Idle], seconds: float, apps: int) -> str:
    most_share = IDLE_SHARE if apps == 1 else MANY_APPS_SHARE
    rows = [
        (
            name,
            str(idle.processes),
            f"{idle.resident_bytes / 1e6:.0f}",
            f"{idle.share_of_a_core * 100:.2f}",
            verdict(idle.resident_bytes < IDLE_BYTES and idle.share_of_a_core < most_share),
        )
        for name, idle in services.items()
    ]
    title = (
        f"Idle for {seconds:g} s with {apps} of the users' apps."
        f" The target is under {IDLE_BYTES / 1e6:g} MB and {most_share:.0%} of a core."
    )
    return table(title, ("Service", "Processes", "RSS MB", "% of a core", "Target"), rows)
