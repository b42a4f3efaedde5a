"""An attempt in a child process. It passes everything on to the executor's `Attempt`."""

import asyncio
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn

from jobyard import App
from jobyard.context import Loan, Running
from jobyard.messages.flows import Answer, AnyRead, Call, Stored
from jobyard.messages.leases import Lease, LogLine, Outcome
from jobyard.tracing import continuing
from jobyard_executor.children.frames import FromChild, ToChild
from jobyard_executor.children.link import Link
from jobyard_executor.children.loop import ChildLoop
from jobyard_executor.handlers.calls import call_coroutine, call_plain, lifespan_of
from jobyard_executor.handlers.endings import ended, timed_out
from jobyard_executor.handlers.failures import failure_of, tell_in_child
from jobyard_executor.handlers.host import WARNING_SECONDS, BaseAttempt
from jobyard_executor.killing import descendants_of, kill_all, kill_family
from jobyard_server.telemetry.exporting import flush

WARNING_SIGNAL = signal.SIGUSR2

# The process may be killed as soon as its outcome is read, so the handler's spans go first. The executor's
# own clock leaves this much time after a timeout.
_FLUSH_SECONDS = 0.2

# A process is interrupted only once, since it is killed afterwards.
_unwound = threading.Event()


def _raise_cancelled() -> None:
    raise asyncio.CancelledError


class ChildAttempt(BaseAttempt):
    stopping = False
    """Set on the class, since it holds for the whole process."""
    state: Any = None
    _is_in_handler = _is_warned = False

    def __init__(self, app: App, lease: Lease, state: Any, link: Link, loop: ChildLoop) -> None:
        self.app, self.lease, self.state = app, lease, state
        self._link, self._loop = link, loop
        self._loans: set[Loan] = set()
        self._right_to_end = threading.Lock()
        """Taken for good by whichever comes first: the handler's end, its timeout, or a stop."""

    def run(self) -> None:
        """On the main thread. If the handler is interrupted, this never returns."""
        lease, link = self.lease, self._link
        Running.in_process, link.on_news = self, self._hear
        Running.in_thread.set(self)
        # Timed here, because the executor's loop may be blocked by a coroutine when the time is up.
        timer = (
            threading.Timer(lease.timeout_seconds, self._interrupt, [True]) if lease.timeout_seconds else None
        )
        if timer:
            timer.start()
        # The executor holds the attempt's span, so that it ends however this process does.
        with continuing(lease.traceparent):
            outcome = self._call()
            if not (outcome and self._right_to_end.acquire(blocking=False)):
                self._await_the_kill()
            if timer:
                timer.cancel()
            if self.app.on_failure and (failure := failure_of(self, outcome)):
                link.send(FromChild(failure=outcome))
                tell_in_child(self.app, failure, self._loop.run)
        # The work is done, and must not be repeated for the sake of an output that is closed or broken.
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        self.clean_up()
        Running.in_process = None
        Running.in_thread.set(None)
        flush(_FLUSH_SECONDS)
        link.send(FromChild(outcome=outcome))

    def _call(self) -> Outcome | None:
        """None if the warning came in Jobyard's own code, just before or after the handler's."""
        try:
            self._is_in_handler = True
            if self._link.stopped_token == self.lease.token:
                outcome = ended(self.lease, "stopped")
            elif self.app.types[self.lease.type].is_coroutine:
                outcome = self._run_in_lifespan(call_coroutine(self.app, self))
            else:
                outcome = call_plain(self.app, self, self._run_in_lifespan)
            self._is_in_handler = False
        except asyncio.CancelledError:
            if not self._is_warned:
                raise
            return None
        return outcome

    def _run_in_lifespan(self, work: Coroutine[Any, Any, Any]) -> Any:
        async def within(process_state: Any) -> Any:
            try:
                async with lifespan_of(self.app, process_state) as self.state:
                    return await work
            finally:
                self.state = process_state

        return self._loop.run(within(self.state))

    # Stopping

    def _hear(self, news: ToChild) -> None:
        if news.stop == self.lease.token:
            threading.Thread(target=self._interrupt, args=[False], name="jobyard").start()
        elif news.deadlock:
            for loan in list(self._loans):
                if loan.awaited == news.deadlock[0]:
                    loan.on_deadlock(news.deadlock[1])

    def _interrupt(self, is_timeout: bool) -> None:
        """On a thread of its own: warns the handler, gives it a moment, and kills this process."""
        if not self._right_to_end.acquire(blocking=False):
            return
        give_up, main = time.monotonic() + WARNING_SECONDS, threading.main_thread().ident or 0
        stack = "".join(traceback.format_stack(sys._current_frames()[main]))
        descendants = descendants_of(os.getpid())
        self._is_warned = True
        signal.pthread_kill(main, WARNING_SIGNAL)
        _unwound.wait(give_up - time.monotonic())
        kill_all(descendants)
        self.clean_up()
        flush(_FLUSH_SECONDS)
        lease = self.lease
        outcome = timed_out(lease, stack) if is_timeout else ended(lease, "stopped", trace=stack)
        self._link.send(FromChild(outcome=outcome))
        kill_family(os.getpid())

    def take_warning(self) -> None:
        """For the handler of `WARNING_SIGNAL`, on the main thread."""
        if self._is_warned and self._is_in_handler:
            self._is_in_handler = False
            if not self._loop.cancel():
                self._link.between_messages(_raise_cancelled)

    def _await_the_kill(self) -> NoReturn:
        _unwound.set()
        while True:
            signal.pause()

    # What its context and its client call

    def show_progress(self, fraction: float, message: str | None) -> None:
        self._send(FromChild(progress=(fraction, message)))

    def log(self, line: LogLine) -> None:
        self._send(FromChild(line=line))

    async def lend_slots(self, loan: Loan) -> None:
        self._loans.add(loan)
        self._send(FromChild(lends_for=loan.awaited))

    async def reclaim_slots(self, loan: Loan) -> None:
        self._loans.discard(loan)
        if Running.in_process is self:
            await asyncio.to_thread(self._link.ask, FromChild(reclaims_from=loan.awaited))

    @property
    def may_block(self) -> bool:
        return True

    @property
    def is_stopped(self) -> bool:
        return self._is_warned

    async def ask(self, request: Call | AnyRead) -> Answer | Stored:
        return await asyncio.to_thread(self.ask_sync, request)

    def ask_sync(self, request: Call | AnyRead) -> Answer | Stored:
        message = FromChild(call=request) if isinstance(request, Call) else FromChild(read=request)
        reply = self._link.ask(message) if Running.in_process is self else None
        if answer := reply and (reply.answer or reply.stored):
            return answer
        raise asyncio.CancelledError

    def _send(self, message: FromChild) -> None:
        """A thread that outlives its attempt must not speak for the next one."""
        self._link.send(message, during=self)
