"""Runs the jobs of the app `system`. It speaks the executors' protocol, but only while there is work."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from msgspec import Raw
from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.errors import Fail, JobyardError
from jobyard.loops import is_being_cancelled, wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import MOST_SLOTS, Assignment, Lease, Offer, Outcome, Server
from jobyard.messages.settings import SYSTEM
from jobyard_server.catalog.system_app import SYSTEM_DECLARATION
from jobyard_server.runtime.loops import log_fault

Chore = Callable[[Lease], Awaitable[object]]
"""Returns the job's result."""


class _Attempt(NamedTuple):
    lease: Lease
    task: asyncio.Task[Outcome]

    def outcome(self) -> Outcome:
        if self.task.cancelled():
            return Outcome(self.lease.job_id, self.lease.token, "stopped")
        return self.task.result()


class BuiltInServer:
    def __init__(self, bus: Bus, chores: Mapping[str, Chore], is_wanted: asyncio.Event) -> None:
        self._bus, self._chores, self._is_wanted = bus, chores, is_wanted
        self._server = Server(
            id=secrets.token_hex(8),
            name="scheduler",
            release=SYSTEM_DECLARATION.release,
            cpus=1,
            slots=MOST_SLOTS,
        )
        self._sequence = 0
        self._attempts: dict[int, _Attempt] = {}
        """By token, until their outcomes are stored."""
        self._reported: list[int] = []
        """The tokens of the outcomes in the newest offer."""
        self._answered = asyncio.Event()
        self._open = False
        """Whether the newest offer may still bring leases."""

    async def run(self) -> None:
        await self._bus.listen(subjects.server(SYSTEM, self._server.id), self._assigned)
        try:
            while not is_being_cancelled():
                if not self._attempts:
                    await self._is_wanted.wait()
                self._is_wanted.clear()
                await self._offer()
                await wait_for(self._answered, 2)
                # Its offers are its heartbeats, so they come well within the shortest lease.
                await asyncio.sleep(0.2)
        finally:
            for attempt in self._attempts.values():
                attempt.task.cancel()

    async def _offer(self) -> None:
        self._reported = [token for token, attempt in self._attempts.items() if attempt.task.done()]
        held = [token for token in self._attempts if token not in self._reported]
        outcomes = [self._attempts[token].outcome() for token in self._reported]
        self._sequence, self._open = self._sequence + 1, True
        self._answered.clear()
        offer = Offer(
            server=self._server,
            sequence=self._sequence,
            free=self._server.slots - len(held),
            held=held,
            outcomes=outcomes,
        )
        await self._bus.publish(subjects.scheduler(SYSTEM, "offer"), encode(offer))

    async def _assigned(self, message: Msg) -> None:
        assignment = decode(message.data, Assignment)
        for token in assignment.stop:
            if token in self._attempts:
                self._attempts[token].task.cancel()
        if assignment.sequence == self._sequence and self._open:
            self._open = not assignment.leases
            while self._reported:
                del self._attempts[self._reported.pop()]
            for lease in assignment.leases:
                self._attempts[lease.token] = _Attempt(lease, asyncio.create_task(self._do(lease)))
                # Its last offer may be served after it has gone back to sleep.
                self._is_wanted.set()
            self._answered.set()

    async def _do(self, lease: Lease) -> Outcome:
        outcome = Outcome(lease.job_id, lease.token, "completed")
        try:
            async with asyncio.timeout(lease.timeout_seconds):
                outcome.result = Raw(encode(await self._chores[lease.type](lease)))
        except TimeoutError:
            outcome.kind, outcome.error = "timeout", "it ran past its timeout"
        except Fail as error:
            outcome.kind, outcome.error = "fail", str(error)
        except JobyardError as error:
            outcome.kind, outcome.error = "error", str(error)
        except Exception as error:
            log_fault(lease.type, error)
            outcome.kind, outcome.error = "error", f"{type(error).__name__}: see the scheduler's log"
        return outcome
