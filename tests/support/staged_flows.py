"""Flows in each state that operators meet, made by a server that stores only the calls that it is told to."""

from collections import Counter

from msgspec import Raw

from jobyard.durations import Duration
from jobyard.messages.codec import encode
from jobyard.messages.flows import Call
from jobyard.messages.leases import Report
from tests.support import shop
from tests.support.waiting import until

APPROVAL = {
    "$ref": "#/$defs/Approval",
    "$defs": {
        "Approval": {
            "type": "object",
            "properties": {"by": {"type": "string"}, "on": {"type": "string", "format": "date"}},
            "required": ["by"],
            "additionalProperties": False,
        }
    },
}


def raw(value):
    return Raw(encode(value))


class Stage:
    """No other job may be due while one of these methods runs."""

    def __init__(self, yard, server):
        self.yard, self.server, self._positions = yard, server, Counter()

    async def begin(self, **options):
        """The lease of a flow that has stored one step."""
        await shop.echo.options(**options).enqueue()
        lease = await self.server.take()
        await self.call(lease, "step", "charge", value=raw({"payment": 2**70 + 1}), seconds=0.2)
        return lease

    async def call(self, lease, kind, name, **details):
        call = Call(self._positions[lease.job_id], kind, name, **details)
        await self.server.offer(reports=[Report(lease.job_id, lease.token, call=call)])
        self._positions[lease.job_id] += kind != "wait_for" or bool(call.signal_id and not call.error)

    async def wait(self, lease, kind, name, **details):
        await self.call(lease, kind, name, **details)
        await self.server.finish(lease, kind="wait")
        return lease.job_id

    async def sleep(self, lease, name="cool-off"):
        return await self.wait(lease, "sleep", name, delay=Duration.parse("3 days"))

    async def wait_for(self, lease, name="approval", timeout=None):
        delay = timeout and Duration.parse(timeout)
        return await self.wait(lease, "wait_for", name, signals=[name], schema=raw(APPROVAL), delay=delay)

    async def run_all(self, lease, count, kind="run_all", name="photos", **options):
        """The children's leases."""
        await self.wait(lease, kind, name, jobs=[_job(**options) for _ in range(count)])
        leases = []

        async def has_all():
            leases.extend(await self.server.claim())
            return len(leases) == count

        await until(has_all)
        return sorted(leases, key=lambda each: each.job_id)

    async def changed(self, error='the code makes the call "pay", and has not made "charge"'):
        job_id = await self.sleep(await self.begin())
        await self.yard.act("start", job_id)
        await self.server.run("changed", error=error, passed_over=[0])
        return job_id

    async def badly_undone(self, error="ConnectionError: the bank is down"):
        """A failed flow, and the first of its two undo jobs to run, which has failed too."""
        lease = await self.begin()
        for name in ("release stock", "refund"):
            await self.call(lease, "undo", name, jobs=[_job()])
        await self.server.finish(lease, kind="fail", error="ValueError: no such address")
        refund = await self.server.run("fail", error=error)
        await self.server.run()
        await until(self._has_wound_down(lease.job_id))
        return lease.job_id, refund.job_id

    def _has_wound_down(self, job_id):
        async def check():
            return not (await self.yard.job(job_id))["flow"]["winds_down"]

        return check


def _job(**options):
    return raw({"app": "shop", "type": "echo", **options})


async def stage_on(yard):
    server = await yard.puppet()
    await server.beat()
    await until(lambda: yard.sql("SELECT true FROM jobyard.servers WHERE id = $1", server.server.id))
    return Stage(yard, server)
