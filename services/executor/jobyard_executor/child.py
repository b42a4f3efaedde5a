"""A child process: runs the handlers that its executor sends, one at a time."""

import asyncio
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, ClassVar

import msgspec

from jobyard import App
from jobyard.context import Loan, Running
from jobyard.messages.leases import Lease, LogLine, Outcome
from jobyard.tracing import continuing
from jobyard_executor.calls import call_coroutine, call_plain, lifespan_of, timed_out
from jobyard_executor.child_threads import follow_threads
from jobyard_executor.frames import LENGTH_BYTES, FromChild, ToChild, frame
from jobyard_executor.job_log import capture_job_logs
from jobyard_executor.killing import kill_family
from jobyard_executor.lifelines import die_with_the_executor
from jobyard_executor.loading import load_app
from jobyard_executor.signals import on_signal
from jobyard_server.runtime.process import start_logging
from jobyard_server.telemetry.exporting import export_traces, flush

# The process may be killed as soon as its outcome is read, so the handler's spans go first. The executor's
# own clock leaves this much time after a timeout.
_FLUSH_SECONDS = 0.2

_decode = msgspec.json.Decoder(ToChild).decode


class _Parent:
    """The link to the executor, which any of the handler's threads may use."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)
        self._sending, self._asking = threading.RLock(), threading.Lock()
        self._pid = os.getpid()
        self._received: SimpleQueue[Lease | None] = SimpleQueue()
        self.loans: set[Loan] = set()
        threading.Thread(target=self._read, name="executor", daemon=True).start()

    def _read(self) -> None:
        """On a thread of its own, because word of a deadlock comes unasked."""
        with suppress(OSError), self._socket.makefile("rb") as reader:
            while length := int.from_bytes(reader.read(LENGTH_BYTES)):
                message = _decode(reader.read(length))
                if message.deadlock:
                    for loan in list(self.loans):
                        if loan.awaited == message.deadlock[0]:
                            loan.on_deadlock(message.deadlock[1])
                else:
                    self._received.put(message.lease)
        self._received.put(None)

    def receive(self) -> Lease | None:
        return self._received.get()

    def ask(self, message: FromChild) -> None:
        """Waits for the answer. While a handler runs, no lease comes from the executor."""
        with self._asking:
            if os.getpid() == self._pid:
                self.send(message)
                self.receive()

    def send(self, message: FromChild, during: "_Attempt | None" = None) -> None:
        # A process that a handler forks must not write between this one's bytes.
        if os.getpid() == self._pid:
            with self._sending:
                # Under the lock, because what follows an attempt's outcome is read as the next one's.
                if during is None or during is Running.in_process:
                    self._socket.sendall(frame(message))


class _Attempt:
    """The `Host` of a handler in this process. It passes everything on to the executor's `Attempt`."""

    stopping: ClassVar[bool] = False

    def __init__(self, parent: _Parent, lease: Lease) -> None:
        self._parent, self.lease = parent, lease
        self.state: Any = None
        self.wants_more = False
        self._right_to_end = threading.Lock()
        """Taken for good by whichever comes first: the handler's end, or its timeout."""
        # Timed here, because the executor's loop may be blocked by a coroutine when the time is up.
        self._timer = (
            threading.Timer(lease.timeout_seconds, self._time_out) if lease.timeout_seconds else None
        )
        if self._timer:
            self._timer.start()

    def end(self, outcome: Outcome) -> None:
        # If the time was up first, this waits for the kill.
        self._right_to_end.acquire()
        if self._timer:
            self._timer.cancel()
        flush(_FLUSH_SECONDS)
        self._parent.send(FromChild(outcome=outcome))

    def _time_out(self) -> None:
        if self._right_to_end.acquire(blocking=False):
            main = sys._current_frames()[threading.main_thread().ident or 0]
            outcome = timed_out(self.lease, "".join(traceback.format_stack(main)))
            flush(_FLUSH_SECONDS)
            self._parent.send(FromChild(outcome=outcome))
            kill_family(os.getpid())

    def show_progress(self, fraction: float, message: str | None) -> None:
        self._send(FromChild(progress=(fraction, message)))

    def log(self, line: LogLine) -> None:
        self._send(FromChild(line=line))

    async def lend_slots(self, loan: Loan) -> None:
        self._parent.loans.add(loan)
        self._send(FromChild(lends_for=loan.awaited))

    async def reclaim_slots(self, loan: Loan) -> None:
        self._parent.loans.discard(loan)
        if Running.in_process is self:
            await asyncio.to_thread(self._parent.ask, FromChild(reclaims_from=loan.awaited))

    def _send(self, message: FromChild) -> None:
        """A thread that outlives its attempt must not speak for the next one."""
        self._parent.send(message, during=self)


def _notice_shutdown() -> None:
    _Attempt.stopping = True


async def _call_alone(app: App, attempt: _Attempt) -> Outcome:
    async with lifespan_of(app) as attempt.state:
        return await call_coroutine(app, attempt)


def main(target: str, channel: int, lifeline: int) -> None:
    die_with_the_executor(lifeline)
    on_signal(signal.SIGTERM, _notice_shutdown)
    parent = _Parent(channel)
    service_log = start_logging("executor")
    follow_threads()
    app = load_app(target)
    if app.on_process_start:
        app.on_process_start()
    capture_job_logs(service_log)
    export_traces("executor")
    parent.send(FromChild())  # ready
    while lease := parent.receive():
        attempt = Running.in_process = _Attempt(parent, lease)
        Running.in_thread.set(attempt)
        is_coroutine = app.types[lease.type].is_coroutine
        # The executor holds the attempt's span, so that it ends however this process does.
        with continuing(lease.traceparent):
            outcome = asyncio.run(_call_alone(app, attempt)) if is_coroutine else call_plain(app, attempt)
        Running.in_process = None
        Running.in_thread.set(None)
        # The work is done, and must not be repeated for the sake of an output that is closed or broken.
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        attempt.end(outcome)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
