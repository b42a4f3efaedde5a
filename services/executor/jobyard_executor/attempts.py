"""One attempt on this server: it waits for its slots, runs its handler, and can be stopped."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Protocol

from jobyard.context import Running
from jobyard.messages.leases import Lease, LogLine, Outcome
from jobyard_executor.call_sender import CallSender
from jobyard_executor.children.frames import ToChild
from jobyard_executor.children.process import Child
from jobyard_executor.handlers.calls import call_coroutine
from jobyard_executor.handlers.endings import FAILURES, ended, timed_out
from jobyard_executor.handlers.failures import HOOK_SECONDS, failure_of, overdue_failure, tell_in_executor
from jobyard_executor.handlers.host import WARNING_SECONDS
from jobyard_executor.handlers.job_log import LogBuffer, outside_any_job
from jobyard_executor.killing import kill_all, with_descendants
from jobyard_executor.observation import ATTEMPTS, begin_span, end_span, log_failure, log_slow_hook
from jobyard_executor.resources import Resources
from jobyard_executor.slot_holder import Verdict
from jobyard_executor.slots import Ticket

# Long enough for a handler's clean-up to finish, before one that swallowed the cancellation gets another.
_CANCEL_AGAIN_SECONDS = 5
# How long after it was due a child has to report its timeout, or its stop, itself.
_TIMEOUT_LEEWAY_SECONDS, _STOP_LEEWAY_SECONDS = 0.3, 0.1


class Listener(Protocol):
    """Whatever holds attempts, and reports on them to the schedulers."""

    def note_news(self, attempt: "Attempt") -> None: ...
    def note_outcome(self, attempt: "Attempt", slot_seconds: float) -> None: ...
    def note_given_up(self, attempt: "Attempt") -> None: ...


class Attempt(CallSender):
    progress: tuple[float, str | None] | None = None
    buffer: LogBuffer | None = None
    is_from_ahead = _is_given_up = False
    _child: Child | None = None
    _ending: Outcome | None = None
    """Its outcome, while the app's `on_failure` or the exit of its child is still awaited."""
    _timer: asyncio.TimerHandle | None = None

    def __init__(self, resources: Resources, listener: Listener, lease: Lease) -> None:
        self._resources, self._listener, self.lease, self.app = resources, listener, lease, resources.app
        self._ticket = resources.slots.request(lease.slots)
        self._held_at = time.monotonic()

    @property
    def seconds(self) -> float:
        """The time since it was given its slots, or began to wait for them."""
        return time.monotonic() - self._held_at

    @property
    def state(self) -> Any:
        return self._resources.state

    @property
    def stopping(self) -> bool:
        return self._resources.stopping

    # A handler's threads may call these two.

    def show_progress(self, fraction: float, message: str | None) -> None:
        if not self.outcome:
            self.progress = fraction, message
            self._listener.note_news(self)

    def log(self, line: LogLine) -> None:
        if not self.outcome:
            self.buffer = self.buffer or LogBuffer(self.lease.log_bytes)
            self.buffer.add(line)
            self._listener.note_news(self)

    def note_call(self) -> None:
        self._listener.note_news(self)
        self._resources.changed.set()
        self._resources.has_calls = True

    # Running

    def launch(self) -> None:
        # The caller may be an attempt that has just ended, whose context variables must not be inherited.
        self.task = asyncio.create_task(self._run(), context=self._resources.context.copy())

    async def _gets_its_slots(self, ticket: Ticket) -> bool:
        """False if its deadline came first, or it was given up meanwhile."""
        await asyncio.wait([ticket], timeout=self.lease.begin_within_seconds)
        if self.is_claiming:
            self.give_up()
        return not self._is_given_up

    async def _run(self) -> None:
        resources, app, lease = self._resources, self.app, self.lease
        if self._ticket and not await self._gets_its_slots(self._ticket):
            return
        self.begun = True
        if lease.claiming:
            self._listener.note_news(self)
            resources.changed.set()
        began, span = time.monotonic(), None
        try:
            if resources.tracer:
                span = begin_span(resources.tracer, app.name, lease)
            if self.verdict:
                outcome = ended(lease, "stopped")
            elif app.types[lease.type].is_coroutine and not lease.isolated:
                Running.in_task.set(self)
                if lease.timeout_seconds:
                    self._set_timer(lease.timeout_seconds, self.stop, "timeout")
                outcome = await call_coroutine(app, self)
            else:
                outcome = await resources.children.run(self)
        except BaseException as error:
            outcome = ended(lease, "error", f"the executor could not run it: {error!r}")
        if self._ending:
            outcome = self._ending
        elif self.verdict or outcome.kind != "completed":
            outcome = await self._wind_up(outcome)
        if self._timer:
            self._timer.cancel()
        if self.clean_ups:
            self.clean_up()
        self.outcome, now = outcome, time.monotonic()
        if self.is_from_ahead:
            outcome.seconds = round(now - began, 6)
        # Its slots are free only now, when the handler has really stopped.
        if not resources.lenders.forget(lease):
            resources.slots.release(lease.slots, self._ticket)
        self._listener.note_outcome(self, now - self._held_at)
        resources.changed.set()
        # The task's context refers back here, and that cycle would wait for the garbage collector.
        del self.task
        ATTEMPTS.record((app.name, lease.type, outcome.kind), now - began)
        if span or outcome.kind in FAILURES:
            # From here on, records are the executor's own again, such as the SDK's when it drops spans.
            Running.in_task.set(None)
        if outcome.kind in FAILURES:
            log_failure(app.name, lease, outcome)
        if span:
            end_span(span, outcome)

    async def _wind_up(self, outcome: Outcome) -> Outcome:
        """For an attempt that has not completed. Waits until all of it has stopped, and tells the hook."""
        if self._timer:
            self._timer.cancel()
        self.give_up_call()
        while self.verdict:
            kill_all(tuple(self.subprocesses or ()))
            # A thread cannot be cancelled, so the handler has stopped only when its threads have.
            if not self.threads:
                break
            await asyncio.sleep(0.02)
        where_it_was = outcome.traceback
        if self.verdict:
            is_timeout = self.verdict == "timeout"
            outcome = timed_out(self.lease, where_it_was) if is_timeout else ended(self.lease, "stopped")
        if not self.app.on_failure:
            return outcome
        is_overdue = self.verdict == "job_timed_out"
        if failure := overdue_failure(self, where_it_was) if is_overdue else failure_of(self, outcome):
            self.note_ending(outcome, awaits_hook=True)
            Running.in_task.set(self)
            # In a task of its own, because this one may count as cancelled.
            with suppress(asyncio.CancelledError):
                await asyncio.create_task(tell_in_executor(self.app, failure))
        return outcome

    def begin_in(self, child: Child) -> None:
        """Sets a second timer, since the child's own cannot fire while its handler holds the GIL."""
        self._child = child

        # Counted from when the loop notices, so an outcome that came while it was blocked is read first.
        def give_leeway() -> None:
            self.verdict = "timeout"
            self._set_timer(WARNING_SECONDS + _TIMEOUT_LEEWAY_SECONDS, self._cancel)

        if self.lease.timeout_seconds:
            self._set_timer(self.lease.timeout_seconds, give_leeway)

    def note_ending(self, outcome: Outcome, *, awaits_hook: bool) -> None:
        """From now on, no stop changes its outcome."""
        self._ending = outcome
        if self._timer:
            self._timer.cancel()
        if awaits_hook:
            self._set_timer(HOOK_SECONDS, self._give_up_on_the_hook)

    # Stopping

    def stop(self, verdict: Verdict) -> None:
        if self._ending:
            if self.stopping:
                self.task.cancel()
        elif not self.verdict:
            self.verdict = verdict
            if self._child:
                self._child.tell(ToChild(stop=self.lease.token))
                self._set_timer(WARNING_SECONDS + _STOP_LEEWAY_SECONDS, self._cancel)
            # A task that is cancelled before its first step never runs, and would report nothing.
            elif self.begun:
                self._doom_subprocesses()
                self._cancel()
            elif self.is_claiming:
                self.give_up()

    def give_up(self) -> None:
        """For one that still waits for its slots. The scheduler takes back what a server no longer holds."""
        self._is_given_up = True
        self._listener.note_given_up(self)
        self._release_slots()

    def _doom_subprocesses(self) -> None:
        """The handler has a moment to end them itself. It may also wait for them, and so never stop."""
        if self.subprocesses:
            doomed = with_descendants(tuple(self.subprocesses))
            self.subprocesses.update(doomed)
            asyncio.get_running_loop().call_later(WARNING_SECONDS, kill_all, doomed)

    def _give_up_on_the_hook(self) -> None:
        with outside_any_job():
            log_slow_hook(self.lease)
        self._cancel()

    def _cancel(self) -> None:
        """Where the handler runs in a child, this kills that."""
        self.task.cancel()
        self._set_timer(_CANCEL_AGAIN_SECONDS, self._cancel)

    def _set_timer(self, seconds: float, *call: Any) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, *call)
