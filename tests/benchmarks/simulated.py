"""An executor that follows the protocol, holds jobs ahead like a real one, and only pretends to run them."""

import asyncio
import secrets
import time

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.loops import wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import Assignment, Lease, Offer, Outcome, Report, Server
from jobyard_executor.ahead import Ahead
from jobyard_executor.roster import ANNOUNCE_SECONDS

JOB_SECONDS = 0.1


class SimulatedExecutor:
    def __init__(self, bus: Bus, app: str, release: str, slots: int) -> None:
        self._bus, self._app = bus, app
        self._server = Server(id=secrets.token_hex(8), name="simulated", release=release, cpus=1, slots=slots)
        self._sequence = 0
        self._may_accept = False
        self._ahead = Ahead(slots)
        self._running: set[int] = set()
        self._unannounced: dict[int, tuple[int, float]] = {}
        """By token: the job and the start of each that was held ahead, and is now running."""
        self._reports: list[Report] = []
        self._outcomes: list[Outcome] = []
        self._answered, self._news = asyncio.Event(), asyncio.Event()
        self.starts: list[tuple[int, float]] = []

    @property
    def _free(self) -> int:
        return self._server.slots - len(self._running)

    async def run(self) -> None:
        await self._bus.listen(subjects.server(self._app, self._server.id), self._assigned)
        await asyncio.gather(self._offer(), self._beat())

    async def _offer(self) -> None:
        while True:
            self._sequence += 1
            self._may_accept = True
            self._answered.clear()
            self._news.clear()
            self._ahead.hand_back_if_late()
            now = time.monotonic()
            self._announce_slow_starts(now)
            reports, outcomes = len(self._reports), len(self._outcomes)
            offer = Offer(
                server=self._server,
                sequence=self._sequence,
                free=self._free,
                ahead=self._ahead.wanted,
                held=[*self._running, *self._ahead.tokens],
                reports=self._reports,
                outcomes=self._outcomes,
            )
            await self._bus.publish(subjects.scheduler(self._app, "offer"), encode(offer))
            await wait_for(self._answered, 1)
            if self._answered.is_set():
                del self._reports[:reports], self._outcomes[:outcomes]
                self._ahead.note_answer(time.monotonic() - now)
                await wait_for(self._news, 1)

    def _announce_slow_starts(self, now: float) -> None:
        for token, (job_id, began) in list(self._unannounced.items()):
            if now - began > ANNOUNCE_SECONDS:
                del self._unannounced[token]
                self._reports.append(Report(job_id, token, active=True, seconds=now - began))

    async def _beat(self) -> None:
        while True:
            await self._bus.publish(subjects.heartbeats(self._app), encode(self._server))
            await asyncio.sleep(1)

    async def _assigned(self, message: Msg) -> None:
        assignment = decode(message.data, Assignment)
        if assignment.sequence != self._sequence:
            return
        self._answered.set()
        if (assignment.leases or assignment.ahead) and self._may_accept:
            self._may_accept = False
            self._ahead.add(assignment.ahead)
            self._start(list(assignment.leases))
            if self._free or assignment.pollers:
                self._news.set()

    def _start(self, leases: list[Lease]) -> None:
        """These, and for the slots that are left, those that it holds ahead."""
        now = time.monotonic()
        while len(leases) < self._free and (lease := self._ahead.next()):
            leases.append(lease)
            self._unannounced[lease.token] = lease.job_id, now
        if leases:
            self.starts += [(lease.job_id, now) for lease in leases]
            self._running.update(lease.token for lease in leases)
            asyncio.get_running_loop().call_later(JOB_SECONDS, self._end, leases, now)

    def _end(self, leases: list[Lease], began: float) -> None:
        seconds = time.monotonic() - began
        for lease in leases:
            self._running.remove(lease.token)
            self._unannounced.pop(lease.token, None)
            self._outcomes.append(Outcome(lease.job_id, lease.token, "completed", seconds=seconds))
            self._ahead.note_attempt(seconds, 0)
        self._start([])
        self._news.set()
