"""One seed's run: the real services, the model beside them, and the steps so far."""

import random

from tests.support.waiting import until
from tests.system.model import mill
from tests.system.model.servers import PATIENCE_SECONDS, Servers
from tests.system.model.state import Model


class World:
    def __init__(self, yard, seed):
        self.yard, self.app, self.model = yard, mill.declare(), Model()
        self.random = random.Random(seed)
        self.steps = []
        self.note = self.steps.append
        self.servers = Servers(yard, self.app, self.model, self.note)
        # Few of each, so that jobs meet in lanes and under limits.
        self.tenants = [None, *self.random.sample(mill.ODD_TEXTS, 2)]
        self.keys = self.random.sample(mill.ODD_TEXTS, 2)

    async def open(self):
        self.schedulers = [self.yard.scheduler, await self.yard.start_scheduler()]
        await self.yard.register(self.app)
        await self.servers.fill_up()

    async def ask(self, method, path, body=None, **query):
        self.note(" ".join(str(part) for part in (method, path, query, body) if part))
        return await self.yard.ok(method, path, body, **query)

    def chance(self, share):
        return self.random.random() < share

    async def agree(self):
        """Waits until the API shows every job as the model has it."""
        differences = []

        async def is_the_same():
            page = await self.yard.get("/jobs", app=self.app.name, limit=1000)
            shown = {job["id"]: _as_shown(job) for job in page["items"]}
            expected = {job.id: _as_expected(job) for job in self.model.jobs.values()}
            differences[:] = [
                f"job {each} is {shown.get(each)}, not {expected.get(each)}"
                for each in sorted({*shown, *expected})
                if shown.get(each) != expected.get(each)
            ]
            return not differences

        try:
            await until(is_the_same, PATIENCE_SECONDS)
        except AssertionError as error:
            raise AssertionError("\n".join(differences) or error) from None


def _as_shown(job):
    return _facts(job["state"], job["tenant"], job["queue"], job["key"], job["blocking"])


def _as_expected(job):
    return _facts(job.state, job.tenant, job.queue, job.key, job.blocking)


def _facts(state, tenant, queue, key, blocking):
    return state, tenant, queue and (queue, key, "blocking" if blocking else "not blocking")
