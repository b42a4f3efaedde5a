"""A puppet that also makes durable calls, and reads what flows have stored."""

from msgspec import Raw

from jobyard.durations import Duration
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.flows import Call, ReadCalls, ReadSignal, Stored
from jobyard.messages.leases import Report
from tests.simulation.puppet import SimulatedPuppet
from tests.support import shop


class FlowPuppet(SimulatedPuppet):
    def __init__(self, world, app=shop.app):
        super().__init__(world, app)
        world.servers[self.server.id] = self
        self.answers = {}

    def receive(self, assignment):
        super().receive(assignment)
        self.answers |= {answer.token: answer for answer in assignment.answers}

    async def read(self, lease, kind=ReadCalls, **fields):
        request = encode(kind(job_id=lease.job_id, **fields))
        return await self._bus.request(subjects.client(self._app, "flow"), request, Stored)

    async def names(self, lease):
        return [call.name for call in (await self.read(lease)).calls]

    async def report(self, lease, kind, name, position=None, jobs=(), delay=None, **fields):
        """A report of the flow's next call, unless it is given a position."""
        if position is None:
            position = sum(not call.open for call in (await self.read(lease)).calls)
        fields |= {name: Raw(encode(fields[name])) for name in ("value", "schema") if name in fields}
        jobs = [Raw(encode({"app": self._app, "type": "echo"} | job)) for job in jobs]
        call = Call(position, kind, name, jobs=jobs, delay=delay and Duration.parse(delay), **fields)
        return Report(lease.job_id, lease.token, call=call)

    async def call(self, lease, kind, name, **fields):
        """Returns the answer, if there is one."""
        await self.offer(reports=[await self.report(lease, kind, name, **fields)])
        return self.answers.pop(lease.token, None)

    async def store(self, lease, kind, name, **fields):
        answer = await self.call(lease, kind, name, **fields)
        assert answer and not answer.error, answer

    async def wait(self, lease, kind, name, **fields):
        await self.store(lease, kind, name, **{"signals": [name]} if kind == "wait_for" else {}, **fields)
        await self.finish(lease, kind="wait")

    async def take_signal(self, lease, name):
        """Its value, or None if the wait has timed out."""
        calls = (await self.read(lease)).calls
        until = calls[-1].until if calls else None
        found = await self.read(lease, ReadSignal, signals=[name], until=until)
        if not found.signal:
            assert found.timed_out
            return None
        value = found.signal.value
        await self.store(lease, "wait_for", name, signals=[name], signal_id=found.signal.id, value=value)
        return bytes(value).decode()
