"""A handle on one job."""

import asyncio
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from jobyard.client.client import Client
from jobyard.client.lending import check_can_end, lending_slots
from jobyard.context import Running
from jobyard.errors import Deadlock, Invalid, JobFailed
from jobyard.messages.fields import UNFINISHED
from jobyard.messages.jobs import Standing
from jobyard.signature import Signature

R = TypeVar("R")


@dataclass(frozen=True)
class Job(Generic[R]):
    _client: Client = field(repr=False)
    _signature: Signature = field(repr=False)
    id: int
    existing: bool
    """True if the enqueue made no job, because this one has its `unique` or idempotency key."""
    _uncommitted: bool = field(default=False, repr=False)
    """It was enqueued in a transaction, so Jobyard may not know of it yet."""
    _recorded: bool = field(default=False, repr=False)
    """A test's `recording` made up its id, which some other job may have."""

    async def result(self, timeout: float | None = None) -> R:
        """The handler's return value. Raises `JobFailed`, or `TimeoutError` after `timeout` seconds.

        A handler that awaits this lends out its slots meanwhile.
        """
        self._check_is_real()
        try:
            # The slots are taken back outside the timeout, since the handler cannot go on without them.
            async with AsyncExitStack() as loan, asyncio.timeout(timeout):
                ending = await self._ending(loan)
        except TimeoutError:
            raise TimeoutError(f"job {self.id} has not ended after {timeout} s; it is not canceled") from None
        if ending.state != "completed":
            raise JobFailed(self.id, ending.state, ending.reason, ending.error)
        result: R = self._signature.decode_result(ending.result)
        return result

    async def _ending(self, loan: AsyncExitStack) -> Standing:
        if waiter := Running.host():
            if standing := await self._client.standing(self.id):
                if standing.state not in UNFINISHED:
                    return standing
                check_can_end(self._client.app, standing, waiter)
            await loan.enter_async_context(lending_slots(waiter, self.id))
        return await self._client.ending(self.id, may_be_unknown=self._uncommitted)

    async def cancel(self, note: str | None = None) -> None:
        """Takes a waiting job out, or tells a running one to stop. Raises `Conflict` if it has ended."""
        self._check_is_real()
        await self._client.cancel(self.id, note)

    async def retry(self) -> None:
        """Puts a job that did not complete back in line, with fresh attempts."""
        self._check_is_real()
        await self._client.retry(self.id)

    def _check_is_real(self) -> None:
        if self._recorded:
            raise Invalid(
                "this job was only recorded, so it cannot be awaited, canceled or retried:"
                " use the fixture jobyard_services in place of `recording`"
            )

    def result_sync(self, timeout: float | None = None) -> R:
        # Coroutine handlers run on the executor's main thread, which has to lend out their slots.
        if Running.in_task.get() and threading.current_thread() is threading.main_thread():
            raise Deadlock("result_sync in a coroutine would freeze its executor: use `await job.result()`")
        return self._client.run_sync(self.result(timeout))

    def cancel_sync(self, note: str | None = None) -> None:
        self._client.run_sync(self.cancel(note))

    def retry_sync(self) -> None:
        self._client.run_sync(self.retry())
