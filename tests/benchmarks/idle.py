"""What each service costs while there is nothing to do."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

import psutil

from tests.benchmarks.contender import Contender
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import fresh_site
from tests.benchmarks.usage import cpu_seconds, family, resident_bytes

SETTLE_SECONDS = 2
IDLE_BYTES = 100e6
IDLE_SHARE = 0.02


@dataclass(frozen=True)
class Idle:
    """A service with its child processes. Pages that they share count once for each."""

    processes: int
    resident_bytes: int
    share_of_a_core: float


async def measure_idle(contender: Contender, server_url: str, seconds: float) -> dict[str, Idle]:
    async with fresh_site(server_url, 1) as site, contender.install(site) as system:
        # One job first, so that whatever is loaded or started on first use is counted.
        await system.start_worker()
        await system.enqueue()
        await system.processes.until("the job to start", site.starts.complete)
        await system.processes.until("its outcome", system.outcomes_recorded)
        await asyncio.sleep(SETTLE_SECONDS)

        services = {name: psutil.Process(process.pid) for name, process in system.processes.running.items()}
        before = {name: cpu_seconds(service) for name, service in services.items()}
        began = time.monotonic()
        await asyncio.sleep(seconds)
        elapsed = time.monotonic() - began
        system.processes.check_alive()
        return {
            name: Idle(
                len(family(service)),
                resident_bytes(service),
                (cpu_seconds(service) - before[name]) / elapsed,
            )
            for name, service in services.items()
        }


def idle_report(services: Mapping[str, Idle], seconds: float) -> str:
    rows = [
        (
            name,
            str(idle.processes),
            f"{idle.resident_bytes / 1e6:.0f}",
            f"{idle.share_of_a_core * 100:.2f}",
            verdict(idle.resident_bytes < IDLE_BYTES and idle.share_of_a_core < IDLE_SHARE),
        )
        for name, idle in services.items()
    ]
    title = (
        f"Idle for {seconds:g} s. The target is under {IDLE_BYTES / 1e6:g} MB and {IDLE_SHARE:.0%} of a core."
    )
    return table(title, ("Service", "Processes", "RSS MB", "% of a core", "Target"), rows)
