"""What each service costs while there is nothing to do."""

import asyncio
import time
from dataclasses import dataclass

import psutil

from tests.benchmarks.contender import Contender
from tests.benchmarks.site import fresh_site

SETTLE_SECONDS = 2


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
                len(_family(service)),
                sum(process.memory_info().rss for process in _family(service)),
                (cpu_seconds(service) - before[name]) / elapsed,
            )
            for name, service in services.items()
        }


def _family(service: psutil.Process) -> list[psutil.Process]:
    return [service, *service.children(recursive=True)]


def cpu_seconds(service: psutil.Process) -> float:
    times = [process.cpu_times() for process in _family(service)]
    return sum(spent.user + spent.system + spent.children_user + spent.children_system for spent in times)
