"""What a fault has to work with, and how it tells that Jobyard works again."""

import asyncio
import time
from contextlib import asynccontextmanager

from jobyard.messages.events import event_subject
from tests.chaos.clients import WAYS
from tests.chaos.mix import job
from tests.chaos.record import seconds
from tests.support.waiting import until


class Scene:
    def __init__(self, installation, clients, record, rng):
        self.installation, self.clients, self.record, self.rng = installation, clients, record, rng

    async def pause(self, least, most):
        await asyncio.sleep(self.rng.uniform(least, most))

    async def seconds_to_work(self, since=None, without=None):
        """Until jobs sent by every way have run, their events are out, and every process does its part."""
        installation, now = self.installation, time.time()
        async with asyncio.TaskGroup() as tasks:
            for way in WAYS:
                tasks.create_task(self._run_a_job(way))
            tasks.create_task(until(lambda: self._has_event_since(now), 90))
            tasks.create_task(self._change_a_setting())
            tasks.create_task(installation.executors_at_work(but=without))
            tasks.create_task(installation.ready(but=without))
        return time.time() - (since or now)

    @asynccontextmanager
    async def witness(self):
        """A job that is running on `victim`, and cannot end by itself until the block has."""
        witness = Witness(self.installation, await self.clients.accepted("sql", job("witness")))
        witness.victim = await witness.begun()
        yield witness
        witness.release("all")

    async def _run_a_job(self, way):
        await self.clients.ending(await self.clients.accepted(way, job("probe")))

    async def _has_event_since(self, moment):
        event = await self.installation.nats.latest(event_subject("chaos", "job", "probe", "completed"))
        return event and seconds(event["time"]) > moment

    async def _change_a_setting(self):
        change = {"attempts": 10 + len(self.record.batches) % 100}
        await self.clients.ask("PATCH", "/apps/chaos/types/probe/settings", change)


class Witness:
    def __init__(self, installation, job_id):
        self._installation, self._job = installation, job_id
        self.victim = None

    async def begun(self):
        """The executor, other than the victim, on which it has begun."""

        def has_begun(replica):
            return f" {self._job}\n".encode() in self._installation.diary(replica).read_bytes()

        others = [replica for replica in self._installation.of("executor") if replica is not self.victim]
        return await until(lambda: next(filter(has_begun, others), None), 90)

    def release(self, where):
        (self._installation.folder / f"{self._job}.{where}").touch()
