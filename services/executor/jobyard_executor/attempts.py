"""The attempts that a server holds, from their leases until their outcomes are stored."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Iterable
from concurrent.futures import Future
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from jobyard import App
from jobyard.context import Running
from jobyard.messages.leases import Lease, LogLine, Outcome
from jobyard_executor.calls import call_coroutine, ended, timed_out
from jobyard_executor.children import Children
from jobyard_executor.job_log import LogBuffer
from jobyard_executor.observation import ATTEMPTS, FAILURES, begin_span, end_span, log_failure
from jobyard_executor.slots import Slots

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

Verdict = Literal["stopped", "timeout"]

# Long enough for a handler's clean-up to finish, before one that swallowed the cancellation gets another.
_CANCEL_AGAIN_SECONDS = 5


class Attempt:
    begun = wants_more = False
    verdict: Verdict | None = None
    outcome: Outcome | None = None
    progress: tuple[float, str | None] | None = None
    buffer: LogBuffer | None = None
    threads: set[Future[Any]] | None = None
    _timer: asyncio.TimerHandle | None = None

    def __init__(self, roster: "Roster", lease: Lease) -> None:
        self._roster, self.lease = roster, lease
        self._ticket = roster.slots.request(lease.slots)

    @property
    def state(self) -> Any:
        return self._roster.state

    @property
    def stopping(self) -> bool:
        return self._roster.stopping

    # A handler's threads may call these two.

    def show_progress(self, fraction: float, message: str | None) -> None:
        if not self.outcome:
            self.progress = fraction, message
            self._roster.with_news[self.lease.token] = self

    def log(self, line: LogLine) -> None:
        if not self.outcome:
            self.buffer = self.buffer or LogBuffer(self.lease.log_bytes)
            self.buffer.add(line)
            self._roster.with_news[self.lease.token] = self

    # So may its threads' event loops call these two. Several awaits at once lend the same slots.

    async def lend_slots(self, awaited: int) -> None:
        await self._roster.on_own_loop(self._lend(awaited))

    async def reclaim_slots(self, awaited: int) -> None:
        await self._roster.on_own_loop(self._reclaim(awaited))

    async def _lend(self, job_id: int) -> None:
        if not self.outcome:
            if self not in self._roster.lenders:
                self._release_slots()
            self._roster.lenders.setdefault(self, Counter())[job_id] += 1

    async def _reclaim(self, job_id: int) -> None:
        if (awaited := self._roster.lenders.get(self)) is None:
            return
        awaited[job_id] -= 1
        if not awaited[job_id]:
            del awaited[job_id]
        if not awaited:
            del self._roster.lenders[self]
            self._ticket = self._roster.slots.request(self.lease.slots)
            self._roster.changed.set()
            if self._ticket and not self.verdict:
                await asyncio.shield(self._ticket)

    def _release_slots(self) -> None:
        self._roster.slots.release(self.lease.slots, self._ticket)
        self._roster.changed.set()

    @property
    def is_claiming(self) -> bool:
        return not self.begun and self._ticket is not None and not self._ticket.done()

    def launch(self) -> None:
        self.task = asyncio.create_task(self._run())

    def stop(self, verdict: Verdict) -> None:
        if not self.verdict:
            self.verdict = verdict
            # A task that is cancelled before its first step never runs, and would report nothing.
            if self.begun:
                self._cancel()
            elif self.is_claiming:
                self.give_up()

    def give_up(self) -> None:
        """For one that still waits for its slots. The scheduler takes back what a server no longer holds."""
        del self._roster.running[self.lease.token]
        self._release_slots()

    def _cancel(self) -> None:
        self.task.cancel()
        self._set_timer(_CANCEL_AGAIN_SECONDS, self._cancel)

    def _start_the_clock(self) -> None:
        if self.lease.timeout_seconds:
            self._set_timer(self.lease.timeout_seconds, self.stop, "timeout")

    def _back_up_the_childs_clock(self) -> None:
        """For a handler that holds the child's interpreter lock. The second wait lets an outcome be read."""
        if self.lease.timeout_seconds:
            self._set_timer(self.lease.timeout_seconds, self._set_timer, 0.3, self.stop, "timeout")

    def _set_timer(self, seconds: float, *call: Any) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, *call)

    async def _run(self) -> None:
        roster, lease = self._roster, self.lease
        if self._ticket:
            await asyncio.wait([self._ticket], timeout=lease.begin_within_seconds)
            if self.is_claiming:
                self.give_up()
            if roster.running.get(lease.token) is not self:
                return
        self.begun = True
        if lease.claiming:
            roster.with_news[lease.token] = self
            roster.changed.set()
        began, span = time.monotonic(), None
        try:
            if roster.tracer:
                span = begin_span(roster.tracer, roster.app.name, lease)
            if self.verdict:
                outcome = ended(lease, "stopped")
            elif roster.app.types[lease.type].is_coroutine and not lease.isolated:
                Running.in_task.set(self)
                self._start_the_clock()
                outcome = await call_coroutine(roster.app, self)
            else:
                outcome = await roster.children.run(self, self._back_up_the_childs_clock)
        except BaseException as error:
            outcome = ended(lease, "error", f"the executor could not run it: {error!r}")
        if self._timer:
            self._timer.cancel()
        while self.verdict and self.threads:
            await asyncio.sleep(0.02)
        if self.verdict == "timeout":
            outcome = timed_out(lease, outcome.traceback)
        elif self.verdict:
            outcome = ended(lease, "stopped")
        self.outcome = outcome
        roster.finished[lease.token] = roster.running.pop(lease.token)
        # Its slots are free only now, when the handler has really stopped.
        if roster.lenders.pop(self, None) is None:
            roster.slots.release(lease.slots, self._ticket)
        roster.changed.set()
        # The task's context refers back here, and that cycle would wait for the garbage collector.
        del self.task
        ATTEMPTS.record((roster.app.name, lease.type, outcome.kind), time.monotonic() - began)
        if span or outcome.kind in FAILURES:
            # From here on, records are the executor's own again, such as the SDK's when it drops spans.
            Running.in_task.set(None)
        if outcome.kind in FAILURES:
            log_failure(roster.app.name, lease, outcome)
        if span:
            end_span(span, outcome)


class Roster:
    def __init__(self, app: App, children: Children, slots: int) -> None:
        self.app, self.children = app, children
        self.state: Any = None
        self.tracer: Tracer | None = None
        self.stopping = False
        self.slots = Slots(slots)
        self.lenders: dict[Attempt, Counter[int]] = {}
        """Those that have lent out their slots, with the jobs that they await."""
        self._most_lenders = min(4 * slots, 2_000)
        self.running: dict[int, Attempt] = {}
        self.finished: dict[int, Attempt] = {}
        self.with_news: dict[int, Attempt] = {}
        """Those with progress or log lines to report. All three are by token."""
        self.changed = asyncio.Event()
        self._unlaunched: list[Attempt] = []

    def hold(self, leases: Iterable[Lease]) -> None:
        self._loop = asyncio.get_running_loop()
        for lease in leases:
            self.running[lease.token] = attempt = Attempt(self, lease)
            self._unlaunched.append(attempt)

    def launch(self) -> None:
        for attempt in self._unlaunched:
            attempt.launch()
        self._unlaunched = []

    def stop(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            if attempt := self.running.get(token):
                attempt.stop("stopped")

    def restrictions(self) -> tuple[list[str], list[int]]:
        """Types to take no more of, and the jobs to take all the same.

        Otherwise each lent slot could start another handler that waits, each perhaps in a process of its own.
        """
        if len(self.lenders) < self._most_lenders:
            return [], []
        # The latest first: their jobs are the deepest, and end soonest.
        awaited = (job_id for jobs in reversed(self.lenders.values()) for job_id in jobs)
        return sorted({lender.lease.type for lender in self.lenders}), list(islice(awaited, 1_000))

    def give_up_claims(self) -> None:
        for attempt in list(self.running.values()):
            if attempt.is_claiming:
                attempt.give_up()

    async def on_own_loop(self, work: Coroutine[Any, Any, None]) -> None:
        if asyncio.get_running_loop() is self._loop:
            await work
        else:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
