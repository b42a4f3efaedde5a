"""Runs a handler in a test's own process. A flow is replayed after each of its calls."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from msgspec import Raw

from jobyard.callables import awaited
from jobyard.context import Context, Loan, Running
from jobyard.conversion import Codecs
from jobyard.errors import Fail, Invalid, Skip, Snooze
from jobyard.flows.replay import Replay, Unwind
from jobyard.flows.timeouts import ignore_outer_timeouts, notice_timeouts
from jobyard.job_type import JobType
from jobyard.messages.codec import decode
from jobyard.messages.flows import Answer, AnyRead, Call, Stored, StoredCall, StoredChild
from jobyard.messages.jobs import NewJob
from jobyard.messages.leases import Lease, LogLine
from jobyard.testing.recording import Enqueued, as_enqueued
from jobyard.testing.stored_flow import StoredFlow
from jobyard.unawaited import fail_if_durable, on_unawaited
from jobyard.values import text_of

_MOST_SNOOZES = 100


def _note_dropped(coroutine: Any) -> None:
    if isinstance(bench := Running.in_test.get(), Bench):
        fail_if_durable(coroutine, bench.replay)


class _Replay(Replay):
    host: "Bench"

    async def wait(self) -> StoredCall:
        if self.host.can_replay:
            await super().wait()
        return self.host.stored.calls[-1]

    def passed(self) -> None:
        if self.host.can_replay:
            self.end_with(Unwind("test"))


@dataclass
class Bench:
    """The `Host` of a handler in a test."""

    lease: Lease
    args: dict[str, Any]
    state: Any
    stopping: bool
    signals: dict[int, tuple[str, object]]
    """Those that are untaken. A flow's children take from the same."""
    ids: Iterator[int]
    """For its children."""
    types: dict[str, JobType[..., Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.wants_more = self.enqueued = False
        self.can_replay = False
        """False if the test has called an ordinary function and not a job type. That is not replayed."""
        self.reports: list[tuple[float, str | None]] = []
        self.undo_jobs: list[Enqueued] = []
        self.stored = StoredFlow(self.signals)
        self.flow: Replay | None = None
        self._codecs: Codecs = {}
        self._has_returned = False

    may_block, is_stopped = True, False

    def show_progress(self, fraction: float, message: str | None) -> None:
        if not (self.flow and self.flow.is_catching_up):
            self.reports.append((fraction, message))

    def log(self, line: LogLine) -> None:
        """Records go where the test's own logging sends them."""

    async def lend_slots(self, loan: Loan) -> None:
        """A test has no slots."""

    async def reclaim_slots(self, loan: Loan) -> None:
        """A test has no slots."""

    # Calling the handler

    def call_handler(self, job_type: JobType[..., Any], call: Callable[[], Any]) -> Any:
        """After an error, the next call is a retry. After a result, it is a new job."""
        if self.can_replay:
            # One handler calls another as an ordinary function.
            return call()
        if self._has_returned:
            self.stored, self.undo_jobs, self._has_returned = StoredFlow(self.signals), [], False
        self._codecs = job_type.signature.codecs
        self._begin()
        while True:
            with self._stretch():
                if inspect.isawaitable(result := call()):
                    return self._await_handler(result, call)
                return self._returned(result)

    async def _await_handler(self, first: Awaitable[Any], call: Callable[[], Any]) -> Any:
        with self._stretch():
            return self._returned(await first)
        while True:
            with self._stretch():
                return self._returned(await call())

    def _begin(self) -> None:
        self.flow, self.enqueued, self.lease.flow = None, False, bool(self.stored.calls)
        if self.lease.flow:
            self.replay()

    @contextmanager
    def _stretch(self) -> Iterator[None]:
        """One run from the top. If the handler is unwound, the block is left with no error."""
        token, self.can_replay = Running.in_test.set(self), True
        on_unawaited(_note_dropped)
        notice_timeouts()
        ignore_outer_timeouts()
        try:
            yield
        except BaseException as error:
            ending = (self.flow and self.flow.end(error)) or error
            if not isinstance(ending, Unwind):
                raise ending  # noqa: B904
            if ending.why == "changed":
                raise Invalid(f"the flow would be held as changed: {ending}") from None
            self._begin()
        finally:
            self.can_replay = False
            # The garbage collector may close a handler that a test has abandoned, in any context.
            with suppress(ValueError):
                Running.in_test.reset(token)

    def _returned(self, result: object) -> object:
        if self.flow and (ending := self.flow.end(None)):
            raise ending
        self._has_returned, self.flow = True, None
        return result

    # Its durable calls

    def replay(self) -> Replay:
        self.flow = self.flow or _Replay(self, self._codecs, self.types)
        return self.flow

    async def ask(self, request: Call | AnyRead) -> Answer | Stored:
        # Other tasks run while an executor waits for an answer, and may make a second call.
        await asyncio.sleep(0)
        if not isinstance(request, Call):
            return self.stored.read(request, self._codecs)
        return self._store(request, [await self._run_child(job) for job in self._children_of(request)])

    def ask_sync(self, request: Call | AnyRead) -> Answer | Stored:
        if not isinstance(request, Call):
            return self.stored.read(request, self._codecs)
        if not self._children_of(request):
            return self._store(request, [])
        # This thread may have an event loop running already.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(contextvars.copy_context().run, asyncio.run, self.ask(request)).result()

    def _children_of(self, call: Call) -> list[NewJob]:
        return [] if call.kind == "undo" else [decode(job, NewJob) for job in call.jobs]

    def _store(self, call: Call, children: list[StoredChild]) -> Answer:
        self.stored.store(call, children)
        if call.kind == "undo" and call.jobs:
            job = decode(call.jobs[0], NewJob)
            self.undo_jobs.append(as_enqueued(job, self.types[job.type].signature))
        return Answer(self.lease.token)

    async def _run_child(self, job: NewJob) -> StoredChild:
        """It has one attempt, and its snoozes take no time."""
        job_type, job_id = self.types[job.type], next(self.ids)
        lease = Lease(job_id, 1, job.type, job.args, 1, 1, self.lease.started_by, labels=job.labels)
        lease.tenant = job.tenant or self.lease.tenant
        bench = replace(self, lease=lease, args=job_type.signature.decode_args(job.args))
        call = partial(bench.call_handler, job_type, partial(job_type.handler, Context(bench), **bench.args))
        for _ in range(_MOST_SNOOZES):
            try:
                result = await awaited(call() if job_type.is_coroutine else asyncio.to_thread(call))
                encoded = Raw(job_type.signature.encode_result(result))
                return StoredChild(job_id, job.type, "completed", result=encoded)
            except Snooze:
                continue
            except Skip as error:
                return StoredChild(job_id, job.type, "skipped", error=text_of(error) or None)
            except Exception as error:
                named = (
                    [text_of(error)] if isinstance(error, Fail) else [type(error).__name__, text_of(error)]
                )
                return StoredChild(job_id, job.type, "failed", error=": ".join(filter(None, named)))
        raise Invalid(f"the child {job.type} has snoozed {_MOST_SNOOZES} times, and may never end")
