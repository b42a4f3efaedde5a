"""The puppets. They leave no offer open between steps, so every lease is judged by the state that gave it."""

import asyncio
import time
from datetime import timedelta

from jobyard.messages.leases import Outcome
from tests.support.waiting import until
from tests.system.model import effects
from tests.system.model.holds import could_start, hold_on, too_soon
from tests.system.model.state import Start

SERVERS = 3
SNOOZE = timedelta(milliseconds=50)
PATIENCE_SECONDS = 20
_HOLDS_NOTHING = (
    "SELECT count(*) = 0 FROM jobyard.jobs WHERE server_id = $1 AND token IS NOT NULL AND state <> 'waiting'"
)


class Servers:
    def __init__(self, yard, app, model, note):
        self._yard, self._app, self._model, self._note = yard, app, model, note
        self.live, self.lost = [], []

    async def fill_up(self):
        while len(self.live) < SERVERS:
            self.live.append(await self._yard.puppet(self._app))

    def attempts(self):
        """In the order of their jobs, so that a seed's choices do not depend on who won a race."""
        held = [(puppet, lease) for puppet in self.live for lease in puppet.held.values()]
        return sorted(held, key=lambda attempt: attempt[1].job_id)

    async def offer(self, free, endings=()):
        """All offer at once, each with those of the `(lease, kind)` endings that are its own."""
        outcomes = [self._end(lease, kind) for lease, kind in endings]
        answers = await asyncio.gather(*(self._offer(puppet, free, outcomes) for puppet in self.live))
        for start, lease in (each for answer in answers for each in answer):
            job = start.job
            self._note(f"  job {job.id} starts")
            cause = hold_on(self._model, job) or too_soon(self._model, start)
            assert not cause, f"job {job.id} started, but {cause}: {job}"
            effects.begin(self._model, start, lease.token)

    async def take_all(self):
        """Whatever could run must start, and nothing else."""
        give_up = time.monotonic() + PATIENCE_SECONDS
        await self.offer(100)
        while left := could_start(self._model):
            assert time.monotonic() < give_up, f"these could run, but stay waiting: {left}"
            await asyncio.sleep(0.02)
            await self.offer(100)

    async def lose(self, puppet):
        self.live.remove(puppet)
        self.lost += [(puppet, lease) for lease in puppet.held.values()]
        for lease in puppet.held.values():
            effects.lose(self._model, self._model.jobs[lease.job_id], lease.token)
        await puppet.crash()
        # The API does not show when a deleted job's attempt is given up, and the next step must follow that.
        await until(lambda: self._yard.sql(_HOLDS_NOTHING, puppet.server.id))
        await self.fill_up()

    async def report_late(self, puppet, lease, kind):
        self.lost.remove((puppet, lease))
        await puppet.offer(outcomes=[self._end(lease, kind)])

    def _end(self, lease, kind):
        job = self._model.jobs[lease.job_id]
        if kind == "snooze" and job.token == lease.token and not (job.is_finished or job.stopping):
            job.snoozed_until = time.time() + SNOOZE.total_seconds()
        effects.report(self._model, job, lease.token, kind)
        return Outcome(lease.job_id, lease.token, kind, delay=SNOOZE if kind == "snooze" else None)

    async def _offer(self, puppet, free, outcomes):
        own = [outcome for outcome in outcomes if outcome.token in puppet.held]
        if not (free or own):
            return []
        sent = time.time()
        leases = await puppet.offer(free, own)
        answered = time.time()
        assert len(leases) <= free
        if free and not leases:
            await puppet.offer(0)
        return [(Start(self._model.jobs[lease.job_id], sent, answered), lease) for lease in leases]
