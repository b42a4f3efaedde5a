"""How long an app's work stops when the scheduler that owns it goes."""

import asyncio
import time
from signal import SIGKILL, SIGSTOP, SIGTERM, Signals
from statistics import median

from tests.benchmarks.jobyard_app import nothing
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import fresh_site

MOST_SECONDS = {SIGTERM: 0.5, SIGKILL: 3, SIGSTOP: 3}
SETTLE_SECONDS = 2
OWNER = "SELECT scheduler FROM jobyard.owners WHERE app = 'bench'"


async def measure_takeovers(server_url: str, repeats: int) -> dict[Signals, list[float]]:
    seconds: dict[Signals, list[float]] = {signal: [] for signal in MOST_SECONDS}
    async with fresh_site(server_url, 0) as site, Jobyard(site, slots=8).running() as system:
        await system.start_worker()
        running = system.processes.running
        for signal in [*MOST_SECONDS] * repeats:
            await (await nothing.enqueue()).result()
            first_id, first = await site.database.fetchval(OWNER), running["scheduler"]
            running["first scheduler"] = first
            await system.serve("scheduler")
            # The two share out the apps.
            await asyncio.sleep(SETTLE_SECONDS)
            owner, second = running.pop("first scheduler"), running["scheduler"]
            if await site.database.fetchval(OWNER) != first_id:
                owner, running["scheduler"] = second, first
            try:
                began = time.monotonic()
                owner.send_signal(signal)
                await nothing.enqueue()
                seconds[signal].append(
                    await system.processes.until("the job", system.outcomes_recorded) - began
                )
            finally:
                owner.kill()
                owner.wait()
    return seconds


def takeover_report(seconds: dict[Signals, list[float]]) -> str:
    rows = [
        (
            signal.name,
            f"{median(each):.2f}",
            f"{max(each):.2f}",
            f"at most {MOST_SECONDS[signal]}: {verdict(max(each) <= MOST_SECONDS[signal])}",
        )
        for signal, each in seconds.items()
    ]
    title = "Takeover: from a signal to the owner until a job that is enqueued just after it has completed."
    return table(title, ("Signal", "Median s", "Longest s", "Target"), rows)
