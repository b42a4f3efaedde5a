"""What a fault has to work with, and how to tell that Jobyard works again."""

import asyncio
import time
from contextlib import asynccontextmanager

from jobyard.messages.events import event_subject
from tests.chaos.clients import WAYS
from tests.chaos.group import MENDED, PREPARED, STRUCK
from tests.chaos.mix import job
from tests.chaos.record import seconds
from tests.support.waiting import until


class Scene:
    """A fault prepares, takes its `cue` or the `lead`, strikes, may `hold`, mends, and awaits `recovery`."""

    def __init__(self, installation, clients, record, rng, group, kind):
        self.installation, self.clients, self.record, self.rng = installation, clients, record, rng
        self._group, self._kind = group, kind

    async def pause(self, least, most):
        await asyncio.sleep(self.rng.uniform(least, most))

    async def cue(self):
        """The group's faults strike within a moment of each other, in any order."""
        await self._group.reach(self._kind, PREPARED)
        await self.pause(0, 0.4)

    async def lead(self):
        """For a fault that must aim while all still works. The others strike once it has."""
        await self._group.all_reach(PREPARED, but=self._kind)

    async def hold(self, least, most):
        """Until all have struck, and then this long."""
        await self._group.reach(self._kind, STRUCK)
        await self.pause(least, most)

    async def recovery(self, *without, including=()):
        """Until all are mended, and Jobyard works again without these replicas."""
        self._group.absent += without
        self._group.conditions.update(including)
        self._group.mark(self._kind, MENDED)
        await self._group.has_recovered.wait()

    @asynccontextmanager
    async def witness(self):
        """A job that is running on `victim`, and cannot end by itself until the block has."""
        sent = job(self.rng.choice(["witness", "def_witness"]))
        witness = Witness(self.installation, await self.clients.accepted("sql", sent))
        witness.victim = await witness.begun()
        yield witness
        witness.release("all")


async def working(installation, clients, without=(), conditions=()):
    """Until jobs sent by every way have run, their events are out, and every process does its part.

    Returns how long each of those took.
    """
    began, taken = time.time(), {}

    async def run_a_job(way):
        await clients.ending(await clients.accepted(way, job("probe")))

    async def has_new_event():
        event = await installation.nats.latest(event_subject("chaos", "job", "probe", "completed"))
        return event and seconds(event["time"]) > began

    async def timed(what, wait):
        try:
            await wait
        except Exception as error:
            error.add_note(f"While waiting for {what}")
            raise
        taken[what] = time.time() - began

    setting = {"attempts": 10 + int(began * 10) % 100}
    waits = {
        **{f"a job by {way}": run_a_job(way) for way in WAYS},
        "an event": until(has_new_event, 90),
        "a setting": clients.ask("PATCH", "/apps/chaos/types/probe/settings", setting),
        "the executors": installation.executors_at_work(but=without),
        "readiness": installation.ready(but=without),
        **{what: condition() for what, condition in dict(conditions).items()},
    }
    async with asyncio.TaskGroup() as tasks:
        for what, wait in waits.items():
            tasks.create_task(timed(what, wait))
    return taken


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
