"""Pipes whose closing tells another process that the executor is gone."""

import fcntl
import os
import select
import signal
import sys
import threading

_write_ends: set[int] = set()


def open_lifeline() -> tuple[int, int]:
    """The read end, for the other process, and the write end, which only the executor holds."""
    read_end, write_end = os.pipe()
    _write_ends.add(write_end)
    return read_end, write_end


def close_lifeline(write_end: int) -> None:
    if write_end in _write_ends:
        _write_ends.remove(write_end)
        os.close(write_end)


def die_with_the_executor(lifeline: int) -> None:
    """For a child, with its read end. When the executor's end closes, this process group is killed."""
    if sys.platform == "linux":
        # The kernel sends the signal, so it comes even while a handler holds the interpreter's lock.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        select.select([lifeline], [], [])
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, name="lifeline", daemon=True).start()


def _close_all() -> None:
    """A process that a handler forks would otherwise hold them open after the executor's death."""
    for write_end in list(_write_ends):
        close_lifeline(write_end)


os.register_at_fork(after_in_child=_close_all)
