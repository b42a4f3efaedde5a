"""Takes an attempt's durable calls to the schedulers in its reports, and reads what its flow has stored."""

import asyncio
from contextlib import suppress

from jobyard.errors import Unavailable
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.flows import Answer, AnyRead, Call, Stored
from jobyard_executor.slot_holder import SlotHolder


class CallSender(SlotHolder):
    """The part of an `Attempt` that concerns its flow."""

    call: Call | None = None
    """It goes with each report until it is answered, and with the last even if the handler has stopped."""
    _answer: asyncio.Future[Answer] | None = None

    def note_call(self) -> None:
        raise NotImplementedError

    @property
    def may_block(self) -> bool:
        with suppress(RuntimeError):
            return asyncio.get_running_loop() is not self._resources.loop
        return True

    @property
    def is_stopped(self) -> bool:
        return self.verdict is not None

    async def ask(self, request: Call | AnyRead) -> Answer | Stored:
        return await self._resources.on_own_loop(self._ask(request))

    def ask_sync(self, request: Call | AnyRead) -> Answer | Stored:
        return asyncio.run_coroutine_threadsafe(self._ask(request), self._resources.loop).result()

    async def _ask(self, request: Call | AnyRead) -> Answer | Stored:
        if isinstance(request, Call) and not self.outcome:
            self.call = request
            self.note_call()
            if not self.verdict:
                self._answer = self._resources.loop.create_future()
                return await self._answer
        subject = subjects.client(self.app.name, "flow")
        while not (self.verdict or self.outcome):
            with suppress(Unavailable):
                return await self._resources.bus.request(subject, encode(request), Stored, patience=5)
        raise asyncio.CancelledError

    def answered(self, call: Call, answer: Answer) -> None:
        if call is self.call:
            self.call = None
            if not (call.more or answer.error):
                self.lease.attempt = 1
            if self._answer and not self._answer.done():
                self._answer.set_result(answer)

    def give_up_call(self) -> None:
        """Frees a thread of the handler that waits for the answer, since none may come."""
        if self._answer:
            self._answer.cancel()
