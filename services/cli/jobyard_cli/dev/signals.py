"""Turns signals into something that a loop can sleep on."""

import os
import select
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType


class Signals:
    """Whether a stop was asked for, and a sleep that any signal or any child's end cuts short."""

    def __init__(self, wakeups: int, waker: int) -> None:
        self._wakeups, self._waker = wakeups, waker
        self.stopping = False
        self.hurried = False

    def sleep(self, seconds: float | None) -> None:
        if select.select([self._wakeups], [], [], seconds)[0]:
            os.read(self._wakeups, 4096)

    def wake(self) -> None:
        """Cuts the sleep short, from any thread."""
        with suppress(BlockingIOError):
            os.write(self._waker, b"\0")

    def note(self, number: int, frame: FrameType | None) -> None:
        if number != signal.SIGCHLD:
            # Only Ctrl-C hurries: a closing terminal, and wrappers such as `timeout`, send theirs twice.
            self.hurried |= self.stopping and number == signal.SIGINT
            self.stopping = True


@contextmanager
def catch_signals() -> Iterator[Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGCHLD]
    # Under `nohup`, a closing terminal is not a request to stop.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    with ExitStack() as undo:
        reader, writer = os.pipe()
        undo.callback(os.close, reader)
        undo.callback(os.close, writer)
        os.set_blocking(writer, False)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer, warn_on_full_buffer=False))
        signals = Signals(reader, writer)
        for number in numbers:
            undo.callback(signal.signal, number, signal.signal(number, signals.note))
        yield signals
