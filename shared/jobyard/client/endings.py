"""Waits for jobs to end, with one request for however many are awaited."""

import asyncio
import contextvars
import time
from contextlib import suppress

from nats.aio.msg import Msg

from jobyard import limits
from jobyard.bus import Bus
from jobyard.client.route import Settled
from jobyard.errors import Invalid, Refused, Unavailable
from jobyard.loops import wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.jobs import Lookup, Standing, Standings

_POLL_SECONDS = 1


class Endings:
    """Schedulers announce which jobs have ended. That is only a hint, so a poll backs it up."""

    def __init__(self, bus: Bus, app: str) -> None:
        self._bus, self._app = bus, app
        self._waiters: dict[int, dict[asyncio.Future[Standing | None], Settled]] = {}
        self._to_ask: set[int] = set()
        self._wake = asyncio.Event()
        self._asker: asyncio.Task[None] | None = None

    async def watch(self, job_id: int, until: Settled) -> Standing | None:
        future: asyncio.Future[Standing | None] = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(job_id, {})[future] = until
        self._to_ask.add(job_id)
        self._wake.set()
        if not self._asker or self._asker.done():
            self._asker = asyncio.create_task(self._ask_while_awaited(), context=contextvars.Context())
        try:
            return await future
        finally:
            del self._waiters[job_id][future]
            if not self._waiters[job_id]:
                del self._waiters[job_id]

    async def close(self) -> None:
        self._fail(list(self._waiters), Unavailable("the app was closed"))
        if self._asker:
            self._asker.cancel()
            await asyncio.wait([self._asker])

    async def _ask_while_awaited(self) -> None:
        # A busy app announces a lot, so a client listens only while it waits.
        while self._waiters:
            async with self._bus.listening(subjects.ended(self._app), self._hinted):
                await self._ask_until_idle()

    async def _ask_until_idle(self) -> None:
        polled = time.monotonic()
        while self._waiters:
            self._wake.clear()
            ids = [self._to_ask.pop() for _ in range(min(len(self._to_ask), limits.PAGE_ROWS))]
            if ids:
                await self._ask(ids)
            if not self._to_ask:
                await wait_for(self._wake, _POLL_SECONDS)
                if time.monotonic() - polled >= _POLL_SECONDS:
                    self._to_ask.update(self._waiters)
                    polled = time.monotonic()

    async def _ask(self, ids: list[int]) -> None:
        # Someone who comes later may have retried the job, and must not be told how it stood before.
        askers = {job_id: dict(self._waiters.get(job_id, {})) for job_id in ids}
        try:
            answer = await self._bus.request(
                subjects.client(self._app, "lookup"), encode(Lookup(ids=ids)), Standings
            )
        except Unavailable:
            return
        except Refused as refusal:
            self._fail(ids, refusal)
            return
        self._to_ask.update(ids[answer.answered :])
        found = {status.id: status for status in answer.jobs}
        for job_id in ids[: answer.answered]:
            status = found.get(job_id)
            for future, is_settled in askers[job_id].items():
                if not future.done() and is_settled(status):
                    future.set_result(status)

    async def _hinted(self, message: Msg) -> None:
        with suppress(Invalid):
            if ended := self._waiters.keys() & decode(message.data, list[int]):
                self._to_ask.update(ended)
                self._wake.set()

    def _fail(self, ids: list[int], error: Refused) -> None:
        for job_id in ids:
            for future in self._waiters.get(job_id, ()):
                if not future.done():
                    future.set_exception(error)
