"""One attempt on this server: it waits for its slots, runs its handler, and can be stopped."""

import asyncio
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Literal

from jobyard.context import Loan, Running
from jobyard.messages.leases import Lease, LogLine, Outcome
from jobyard_executor.calls import call_coroutine, ended, timed_out
from jobyard_executor.job_log import LogBuffer
from jobyard_executor.observation import ATTEMPTS, FAILURES, begin_span, end_span, log_failure
from jobyard_executor.slots import Ticket

if TYPE_CHECKING:
    from jobyard_executor.roster import Roster

Verdict = Literal["stopped", "timeout"]

# Long enough for a handler's clean-up to finish, before one that swallowed the cancellation gets another.
_CANCEL_AGAIN_SECONDS = 5
# How long after its timeout a child has to report that itself.
_CHILDS_LEEWAY_SECONDS = 0.3


class Attempt:
    """The `Host` of a handler. Its defaults are the class's, so that a quick job pays for none of them."""

    begun = wants_more = False
    verdict: Verdict | None = None
    """Why it has been told to stop. This is its outcome, unless the handler had returned by then."""
    outcome: Outcome | None = None
    progress: tuple[float, str | None] | None = None
    buffer: LogBuffer | None = None
    threads: set[Future[Any]] | None = None
    """What its coroutine has handed to pools of threads, and is still under way."""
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

    # So may its threads' event loops call these two.

    async def lend_slots(self, loan: Loan) -> None:
        await self._roster.on_own_loop(self._lend(loan))

    async def reclaim_slots(self, loan: Loan) -> None:
        await self._roster.on_own_loop(self._reclaim(loan))

    async def _lend(self, loan: Loan) -> None:
        if not self.outcome and self._roster.lenders.add(self, loan):
            self._release_slots()

    async def _reclaim(self, loan: Loan) -> None:
        if self._roster.lenders.remove(self, loan):
            self._ticket = self._roster.slots.request(self.lease.slots)
            self._roster.changed.set()
            if self._ticket and not self.verdict:
                await asyncio.shield(self._ticket)

    def _release_slots(self) -> None:
        self._roster.slots.release(self.lease.slots, self._ticket)
        self._roster.changed.set()

    @property
    def is_claiming(self) -> bool:
        """Whether it still waits for the slots with which to begin."""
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
        """A child times itself, and cannot while its handler holds the interpreter's lock."""

        # Counted from when the loop notices, so an outcome that came while it was blocked is read first.
        def give_leeway() -> None:
            self._set_timer(_CHILDS_LEEWAY_SECONDS, self.stop, "timeout")

        if self.lease.timeout_seconds:
            self._set_timer(self.lease.timeout_seconds, give_leeway)

    def _set_timer(self, seconds: float, *call: Any) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, *call)

    async def _gets_its_slots(self, ticket: Ticket) -> bool:
        """False if its deadline came first, or it was given up meanwhile."""
        await asyncio.wait([ticket], timeout=self.lease.begin_within_seconds)
        if self.is_claiming:
            self.give_up()
        return self._roster.running.get(self.lease.token) is self

    async def _run(self) -> None:
        roster, lease = self._roster, self.lease
        if self._ticket and not await self._gets_its_slots(self._ticket):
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
                if outcome.kind == "completed":
                    # A child is never told to stop, but killed. So this one had returned first.
                    self.verdict = None
        except BaseException as error:
            outcome = ended(lease, "error", f"the executor could not run it: {error!r}")
        if self._timer:
            self._timer.cancel()
        # A thread cannot be cancelled, so the handler has stopped only when its threads have.
        while self.verdict and self.threads:
            await asyncio.sleep(0.02)
        if self.verdict == "timeout":
            outcome = timed_out(lease, outcome.traceback)
        elif self.verdict:
            outcome = ended(lease, "stopped")
        self.outcome = outcome
        roster.finished[lease.token] = roster.running.pop(lease.token)
        # Its slots are free only now, when the handler has really stopped.
        if not roster.lenders.forget(self):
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
