"""A server that speaks the executors' protocol, and does only what a test tells it to."""

import asyncio
import secrets

from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import Assignment, Offer, Outcome, Server


class Puppet:
    def __init__(self, bus, app, **server):
        self._bus, self._app = bus, app.name
        facts = {"id": secrets.token_hex(4), "name": "puppet", "cpus": 2, "slots": 1000} | server
        self.server = Server(release=app.declaration().release, **facts)
        self.sequence, self._refusals = 0, f"_INBOX.{secrets.token_hex(8)}"
        self.held = {}
        self.stops, self.timed_out = set(), set()
        self.assignments = asyncio.Queue()

    async def open(self):
        await self._bus.listen(subjects.server(self._app, self.server.id), self._assigned)
        await self._bus.listen(self._refusals, self._offer_again)

    async def _offer_again(self, _):
        await asyncio.sleep(0.05)
        await self._bus.publish(subjects.scheduler(self._app, "offer"), self._offer, self._refusals)

    async def _assigned(self, message):
        self.receive(decode(message.data, Assignment))

    def receive(self, assignment):
        self.stops.update(assignment.stop)
        self.timed_out.update(assignment.timed_out)
        self.assignments.put_nowait(assignment)

    async def send(self, free=0, outcomes=(), reports=(), sequence=None, **restrictions):
        self.sequence += sequence is None
        for outcome in outcomes:
            self.held.pop(outcome.token, None)
        offer = Offer(
            server=self.server,
            sequence=sequence or self.sequence,
            free=free,
            held=list(self.held),
            outcomes=list(outcomes),
            reports=list(reports),
            **restrictions,
        )
        self._offer = encode(offer)
        await self._bus.publish(subjects.scheduler(self._app, "offer"), self._offer, self._refusals)

    async def answer(self, keep=True):
        """The leases of the next assignment for the newest offer."""
        while (assignment := await self._next_assignment()).sequence != self.sequence:
            pass
        if keep:
            self.held.update((lease.token, lease) for lease in assignment.leases)
        return assignment.leases

    async def _next_assignment(self):
        async with asyncio.timeout(20):
            return await self.assignments.get()

    async def served(self):
        """The leases that its open offer brings. Schedulers that have yet to meet each answer it empty."""
        while not (leases := await self.answer()):
            pass
        return leases

    async def offer(self, free=0, outcomes=(), reports=(), keep=True):
        await self.send(free, outcomes, reports)
        return await self.answer(keep)

    async def claim(self, most=1000):
        """What it can have right now. It leaves no offer open."""
        return await self.offer(most) or await self._withdraw()

    async def _withdraw(self):
        await self.offer(0)
        return []

    async def take(self):
        """Waits for one lease."""
        async with asyncio.timeout(30):
            while not (leases := await self.offer(1)):
                await asyncio.sleep(0.05)
        return leases[0]

    async def finish(self, *leases, kind="completed", **details):
        await self.offer(outcomes=[Outcome(lease.job_id, lease.token, kind, **details) for lease in leases])

    async def claim_ids(self, most=1000):
        return [lease.job_id for lease in await self.claim(most)]

    async def drain(self):
        """Completes jobs until none can start. Returns their ids, in order."""
        ids = []
        while leases := await self.claim():
            ids += [lease.job_id for lease in leases]
            await self.finish(*leases)
        return ids

    async def run(self, kind="completed", **details):
        """Waits for one lease, and ends it."""
        lease = await self.take()
        await self.finish(lease, kind=kind, **details)
        return lease

    async def beat(self):
        await self._bus.publish(subjects.heartbeats(self._app), encode(self.server))

    async def crash(self):
        """What the heartbeat process says when its executor dies."""
        self.server.exited = True
        await self.beat()
