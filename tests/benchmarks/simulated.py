"""An executor that follows the protocol, and only pretends to run its jobs."""

import asyncio
import secrets
import time
from contextlib import suppress

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import Assignment, Lease, Offer, Outcome, Server

JOB_SECONDS = 0.1


class SimulatedExecutor:
    def __init__(self, bus: Bus, app: str, release: str, slots: int) -> None:
        self._bus, self._app = bus, app
        self._server = Server(id=secrets.token_hex(8), name="simulated", release=release, cpus=1, slots=slots)
        self._sequence = 0
        self._may_accept = False
        self._held: set[int] = set()
        self._outcomes: list[Outcome] = []
        self._answered, self._news = asyncio.Event(), asyncio.Event()
        self.starts: list[tuple[int, float]] = []

    async def run(self) -> None:
        await self._bus.listen(subjects.server(self._app, self._server.id), self._assigned)
        await asyncio.gather(self._offer(), self._beat())

    async def _offer(self) -> None:
        while True:
            self._sequence += 1
            self._may_accept = True
            self._answered.clear()
            self._news.clear()
            sent = len(self._outcomes)
            offer = Offer(
                server=self._server,
                sequence=self._sequence,
                free=self._server.slots - len(self._held),
                held=list(self._held),
                outcomes=self._outcomes,
            )
            await self._bus.publish(subjects.scheduler(self._app, "offer"), encode(offer))
            if await _within_a_second(self._answered):
                del self._outcomes[:sent]
                await _within_a_second(self._news)

    async def _beat(self) -> None:
        while True:
            await self._bus.publish(subjects.heartbeats(self._app), encode(self._server))
            await asyncio.sleep(1)

    async def _assigned(self, message: Msg) -> None:
        assignment = decode(message.data, Assignment)
        if assignment.sequence != self._sequence:
            return
        self._answered.set()
        if assignment.leases and self._may_accept:
            self._may_accept = False
            now = time.monotonic()
            self.starts += [(lease.job_id, now) for lease in assignment.leases]
            self._held.update(lease.token for lease in assignment.leases)
            asyncio.get_running_loop().call_later(JOB_SECONDS, self._end, assignment.leases)
            if len(self._held) < self._server.slots or assignment.pollers:
                self._news.set()

    def _end(self, leases: list[Lease]) -> None:
        self._held.difference_update(lease.token for lease in leases)
        self._outcomes += [Outcome(lease.job_id, lease.token, "completed") for lease in leases]
        self._news.set()


async def _within_a_second(event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            await event.wait()
    return event.is_set()
