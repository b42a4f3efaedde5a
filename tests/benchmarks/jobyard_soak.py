"""Jobyard in a soak, where retention deletes its jobs and the stream its oldest events."""

from jobyard.bus import Bus
from jobyard.messages.events import STREAM
from tests.benchmarks.contender import Contender, Soaked
from tests.benchmarks.jobyard_app import app, arrival
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun


def soaked_jobyard(slots: int) -> Contender:
    return Contender("Jobyard", f"{slots:,} slots", lambda site: _SoakedJobyard(site, slots).running())


class _SoakedJobyard(Jobyard, Soaked):
    async def start_retention(self, seconds: float, every: float) -> None:
        await self.call("PATCH", "/apps/bench/types/arrival/settings", {"retention": f"{seconds:.3f}s"})
        await self.call("PATCH", "/apps/system/tasks/delete_old_jobs/settings", {"every": f"{every:.3f}s"})

    async def enqueue_arrivals(self, jobs: int, due: float) -> None:
        # Prepared once for the batch, because the load shares its cores with what it measures.
        await app.enqueue_many([arrival.prepare(due=due)] * jobs)

    async def limit_stream_to_its_size(self) -> int:
        async with Bus(self.nats_url, "benchmark") as bus:
            jetstream = (await bus.client()).jetstream()
            info = await jetstream.stream_info(STREAM)
            await jetstream.update_stream(info.config, max_bytes=info.state.bytes)
            return info.state.bytes

    async def finished_jobs_kept(self) -> int:
        return await self.site.database.fetchval(
            "SELECT count(*) FROM jobyard.finished_jobs WHERE app = 'bench'"
        )

    async def outcomes_recorded(self) -> bool:
        return await self.site.is_empty("jobyard.live_jobs WHERE app = 'bench'")

    async def verify_totals(self, jobs: int) -> None:
        completed = await self.site.database.fetchval(
            "SELECT sum(completed) FROM jobyard.totals WHERE app = 'bench' AND tenant = ''"
        )
        stream = await self.stream()
        if completed != jobs or stream.last_seq < 3 * jobs:
            raise BrokenRun(f"{jobs:,} jobs gave {completed:,} completions and {stream.last_seq:,} events")
        if stream.first_seq <= 1:
            raise BrokenRun("the stream was never full")
