"""Clients that keep sending, by every way in, for as long as there are faults to come."""

import asyncio
import random

from tests.chaos.clients import WAYS
from tests.chaos.mix import BATCH_JOBS, TO_CANCEL, draw_batch

# How long a fault and the recovery from it take, roughly. The jobs are spread over that.
_FAULT_SECONDS = 4
_LEAST_JOBS_A_SECOND = 100
_TRANSACTIONS_AT_ONCE = 4


class Load:
    def __init__(self, clients, plan):
        self._clients, self._plan = clients, plan
        self._accepted = 0
        self.faults_are_over = False

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            for way in WAYS:
                tasks.create_task(self._produce(way, tasks))

    async def _produce(self, way, tasks):
        rng = random.Random(f"{self._plan.seed} {way}")
        while not self.faults_are_over or self._accepted < self._plan.jobs:
            together = _TRANSACTIONS_AT_ONCE if way == "sql" else 1
            pause = rng.uniform(0, 2) * together * len(WAYS) * BATCH_JOBS / self._jobs_a_second()
            canceling = rng.choice(["nats", "http"]), rng.uniform(0, 0.5)
            await asyncio.gather(
                *(self._send(way, draw_batch(rng), canceling, tasks) for _ in range(together))
            )
            await asyncio.sleep(pause)

    async def _send(self, way, jobs, canceling, tasks):
        if ids := await self._clients.send(way, jobs):
            self._accepted += len(ids)
            for job, entry in zip(ids, jobs, strict=True):
                if entry.get("description") == TO_CANCEL:
                    tasks.create_task(self._cancel(job, *canceling))
                if entry["type"] == "saga":
                    tasks.create_task(self._clients.vote(way, job))

    async def _cancel(self, job, way, delay):
        await asyncio.sleep(delay)
        await self._clients.cancel(way, job)

    def _jobs_a_second(self):
        plan = self._plan
        if self._accepted >= plan.jobs:
            return _LEAST_JOBS_A_SECOND
        even = max(plan.jobs / (max(len(plan.faults), 1) * _FAULT_SECONDS), _LEAST_JOBS_A_SECOND)
        return even * (4 if self.faults_are_over else 1)
