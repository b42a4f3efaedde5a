"""Clients that keep sending, by every way in, for as long as there are faults to come."""

import asyncio
import random

from jobyard.loops import wait_for
from tests.chaos.clients import WAYS
from tests.chaos.mix import BATCH_JOBS, TO_CANCEL, draw_batch

# For how long the clients get through, roughly, in each group of faults. The jobs are spread over that.
_GROUP_SECONDS = 5
_DOCUMENTS = 4
_LEAST_JOBS_A_SECOND = 150
_TRANSACTIONS_AT_ONCE = 4


class Load:
    def __init__(self, clients, plan, runs_new_types):
        self._clients, self._plan, self._runs_new_types = clients, plan, runs_new_types
        self._accepted = 0
        self.faults_are_over = asyncio.Event()

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            for way in WAYS:
                tasks.create_task(self._produce(way, tasks))
            for number in range(_DOCUMENTS):
                tasks.create_task(self._edit(f"document-{number}"))

    async def _edit(self, document):
        """In bursts: some are shorter than the debounce, and some longer than its bound."""
        rng = random.Random(f"{self._plan.seed} {document}")
        await self._runs_new_types.wait()
        while not self.faults_are_over.is_set():
            for _ in range(rng.randint(1, 10)):
                await self._clients.edit(rng.choice(WAYS), document)
                await asyncio.sleep(rng.uniform(0, 0.15))
            await asyncio.sleep(rng.uniform(0.1, 1))

    async def _produce(self, way, tasks):
        rng = random.Random(f"{self._plan.seed} {way}")
        while not self.faults_are_over.is_set() or self._accepted < self._plan.jobs:
            is_over = self.faults_are_over.is_set()
            together = _TRANSACTIONS_AT_ONCE if way == "sql" else 1
            pause = rng.uniform(0, 2) * together * len(WAYS) * BATCH_JOBS / self._jobs_a_second()
            canceling = rng.choice(["nats", "http"]), rng.uniform(0, 0.5)
            batches = [draw_batch(rng, self._runs_new_types.is_set()) for _ in range(together)]
            await asyncio.gather(*(self._send(way, batch, canceling, tasks) for batch in batches))
            await (asyncio.sleep(pause) if is_over else wait_for(self.faults_are_over, pause))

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
        even = max(plan.jobs / (max(len(plan.groups), 1) * _GROUP_SECONDS), _LEAST_JOBS_A_SECOND)
        return even * (4 if self.faults_are_over.is_set() else 1)
