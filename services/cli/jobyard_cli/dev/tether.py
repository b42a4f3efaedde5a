"""Child processes that do not outlive this one, even when it is killed."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any


class Tether:
    """A shell that runs `script` once this process ends or calls `release`.

    It waits for the end of a pipe, which the kernel closes however this process dies. Linux's
    parent-death signal would need no shell, but it fires when the starting *thread* ends.
    """

    def __init__(self, script: str, *, cwd: Path = Path("/"), holding: Sequence[int] = ()) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", f"trap '' HUP INT TERM QUIT; read -r _; {script}"],
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", os.defpath)},
            pass_fds=holding,
            process_group=0,
        )
        self.group = self._shell.pid

    def release(self) -> None:
        if self._shell.returncode is None:
            self._shell.communicate()


class Child:
    """A program in a process group of its own, which gets `last_signal` when this process ends.

    The group keeps a terminal's Ctrl-C away from the program, so that its parent chooses the order
    of stopping. The tether signals the group from inside, so it never names a pid that may be reused.
    """

    def __init__(
        self, command: Sequence[str], *, last_signal: signal.Signals = signal.SIGKILL, **options: Any
    ) -> None:
        self._last_signal = last_signal
        self._tether = Tether(f"kill -s {last_signal.name.removeprefix('SIG')} 0")
        options.setdefault("stdin", subprocess.DEVNULL)
        try:
            self.process = subprocess.Popen(command, process_group=self._tether.group, **options)
        except BaseException:
            self._tether.release()
            raise

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self, request: signal.Signals, patience: float) -> None:
        """Ask the program to end, and kill it if it has not after `patience` seconds."""
        self.process.send_signal(request)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.kill()

    def kill(self) -> None:
        """End the program at once, with whatever it has left in its group."""
        self.process.send_signal(self._last_signal)
        self._tether.release()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
