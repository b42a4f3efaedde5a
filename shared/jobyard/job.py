"""A handle on one job."""

import asyncio
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from jobyard.client import in_transaction
from jobyard.client.client import Client
from jobyard.client.lending import lending_slots
from jobyard.client.recorders import check_not_recording
from jobyard.context import Running
from jobyard.errors import Deadlock, Invalid, JobFailed, NotFound
from jobyard.flows.values import check_text, encode_signal
from jobyard.job_info import JobInfo, info_of
from jobyard.messages import api
from jobyard.messages.fields import SignalName, Text
from jobyard.messages.jobs import Standing
from jobyard.signature import Signature

R = TypeVar("R")
S = TypeVar("S", Standing, api.Job)


@dataclass(frozen=True)
class Job(Generic[R]):
    _client: Client = field(repr=False)
    _signature: Signature = field(repr=False)
    id: int
    existing: bool
    """True if the enqueue made no job, because this one has its `unique` or idempotency key."""
    _uncommitted: bool = field(default=False, repr=False)
    """It was enqueued in a transaction, which may not have been committed yet."""
    _recorded: bool = field(default=False, repr=False)
    """A test's `recording` made up its id, which some other job may have."""
    _claimed_type: str | None = field(default=None, repr=False, compare=False)
    """The type that the caller says it has, if the id did not come from an enqueue."""

    async def result(self, timeout: float | None = None) -> R:
        """The handler's return value. Raises `JobFailed`, or `TimeoutError` after `timeout` seconds.

        A handler lends out its slots meanwhile, and gets `Deadlock` if it would wait for ever.
        """
        self._check_is_real()
        try:
            # The slots are taken back outside the timeout, since the handler cannot go on without them.
            async with AsyncExitStack() as loan, asyncio.timeout(timeout) as patience:
                ending = await self._ending(loan, patience)
        except TimeoutError:
            raise TimeoutError(f"job {self.id} has not ended after {timeout} s; it is not canceled") from None
        if ending.state != "completed":
            raise JobFailed(self.id, ending.state, ending.reason, ending.error)
        result: R = self._signature.decode_result(ending.result)
        return result

    async def _ending(self, loan: AsyncExitStack, patience: asyncio.Timeout) -> Standing:
        if waiter := Running.host():
            status = await self._client.watch(self.id, until=lambda _: True)
            if self._is_settled(status):
                return self._own(status)
            await loan.enter_async_context(lending_slots(waiter, self.id, patience))
        return self._own(await self._client.watch(self.id, until=self._is_settled))

    def _is_settled(self, status: Standing | None) -> bool:
        return (status.has_ended or self._is_another(status)) if status else not self._uncommitted

    def _is_another(self, status: Standing | api.Job) -> bool:
        names = self._claimed_type, *self._signature.aliases
        return self._claimed_type is not None and (status.app != self._client.app or status.type not in names)

    def _own(self, status: S | None) -> S:
        if not status or self._is_another(status):
            of_type = f" of type {self._claimed_type}" if self._claimed_type else ""
            raise NotFound(f"app {self._client.app} has no job {self.id}{of_type}")
        return status

    async def info(self) -> JobInfo[R]:
        """The job as it stands now. One that was enqueued in a transaction is `NotFound` until the commit."""
        self._check_is_real()
        job = self._own(await self._client.job(self.id))
        return info_of(job, self._signature.under(job.type))

    async def cancel(self, note: str | None = None) -> None:
        """Takes a waiting job out, or tells a running one to stop. Raises `Conflict` if it has ended."""
        await self._check()
        await self._client.cancel(self.id, note)

    async def retry(self, *, from_step: str | None = None) -> None:
        """Puts a job that did not complete back in line, with fresh attempts. A flow goes on where it was.

        With `from_step`, a flow forgets that call and all after it, even if it has completed.
        """
        if from_step is not None:
            check_text("from_step", from_step, Text)
        await self._check()
        await self._client.put_in_line(self.id, "retry", from_step)

    async def signal(
        self, name: str, value: object = None, *, idempotency_key: str | None = None, conn: object = None
    ) -> None:
        """It is kept until the handler takes it with `wait_for`. With `conn`, it joins that transaction.

        For 24 hours, a repeat with the same name and `idempotency_key` makes no second signal.
        Raises `Conflict` if the job has ended, and `Invalid` if it waits for a value of another kind.
        """
        encoded = self._signal(name, value, idempotency_key, conn)
        if conn is not None:
            return await in_transaction.signal(self._signalling(conn, name, encoded))
        return await self._send_signal(name, encoded, idempotency_key)

    def _signal(self, name: str, value: object, idempotency_key: str | None, conn: object) -> bytes:
        if idempotency_key is not None:
            check_text("idempotency_key", idempotency_key, Text)
            if conn is not None:
                raise Invalid(
                    "idempotency_key: a signal with `conn` takes none: record it in the same transaction"
                )
        self._check_is_real()
        check_not_recording()
        Running.check_effect("signal")
        check_text("name", name, SignalName)
        return encode_signal(value, self._signature.codecs)

    def _signalling(self, conn: object, name: str, value: bytes) -> in_transaction.Query:
        types = [self._claimed_type, *self._signature.aliases] if self._claimed_type else []
        return in_transaction.signalling(conn, self._client.app, types, self.id, name, value)

    async def _send_signal(self, name: str, value: bytes, idempotency_key: str | None) -> None:
        await self._check()
        await self._client.signal(self.id, name, value, idempotency_key)

    async def start_now(self) -> None:
        """Ends a job's wait for its start time, its next attempt or the end of a sleep.

        Limits, pauses and its lane still hold. Raises `Conflict` if it is not waiting, or is a flow that
        waits for a signal or for children.
        """
        await self._check()
        await self._client.put_in_line(self.id, "start")

    @property
    def _is_in_doubt(self) -> bool:
        return self._recorded or self._claimed_type is not None

    async def _check(self) -> None:
        """Raises unless the id is that of the job which the caller means."""
        self._check_is_real()
        if self._claimed_type:
            # A job's app and type never change, so this still holds when the command arrives.
            self._own(await self._client.status(self.id))

    def _check_is_real(self) -> None:
        if self._recorded:
            raise Invalid(
                "this job was only recorded, so it cannot be awaited, read, signalled, canceled, retried or"
                " depended on: use the fixture jobyard_services in place of `recording`"
            )

    def result_sync(self, timeout: float | None = None) -> R:
        # Coroutine handlers run on the executor's main thread, which has to lend out their slots.
        if Running.in_task.get() and threading.current_thread() is threading.main_thread():
            raise Deadlock("result_sync in a coroutine would freeze its executor: use `await job.result()`")
        return self._client.run_sync(self.result(timeout))

    def info_sync(self) -> JobInfo[R]:
        return self._client.run_sync(self.info())

    def cancel_sync(self, note: str | None = None) -> None:
        self._client.run_sync(self.cancel(note))

    def retry_sync(self, *, from_step: str | None = None) -> None:
        self._client.run_sync(self.retry(from_step=from_step))

    def signal_sync(
        self, name: str, value: object = None, *, idempotency_key: str | None = None, conn: object = None
    ) -> None:
        encoded = self._signal(name, value, idempotency_key, conn)
        if conn is not None:
            # A connection belongs to its caller's thread.
            return in_transaction.signal_sync(self._signalling(conn, name, encoded))
        return self._client.run_sync(self._send_signal(name, encoded, idempotency_key))

    def start_now_sync(self) -> None:
        self._client.run_sync(self.start_now())
