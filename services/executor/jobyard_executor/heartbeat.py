"""Starts and controls the process that sends the executor's heartbeats."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

from jobyard.messages.codec import encode
from jobyard.messages.leases import Server
from jobyard_executor.heartbeat_process import Update
from jobyard_executor.lifelines import close_lifeline, open_lifeline

# nats-py loads aiohttp, for WebSockets, if it can. Without it the process takes half the memory and time.
_PROGRAM = (
    "import sys; sys.modules['aiohttp'] = None; from jobyard_executor.heartbeat_process import main; main()"
)


class Heartbeat:
    def __init__(self, app: str, server: Server) -> None:
        self._command = [sys.executable, "-P", "-c", _PROGRAM, app, encode(server).decode()]
        self._start()

    def _start(self) -> None:
        read_end, self._pipe = open_lifeline()
        os.set_blocking(self._pipe, False)
        self._process = subprocess.Popen(self._command, stdin=read_end, stdout=subprocess.PIPE)
        os.close(read_end)

    async def started(self) -> None:
        assert self._process.stdout
        await asyncio.to_thread(self._process.stdout.readline)

    def restart_if_ended(self) -> None:
        if self._process.poll() is not None:
            close_lifeline(self._pipe)
            self._start()

    def tell(self, update: Update) -> None:
        """Safe in a signal handler: it is one short write that never blocks."""
        with suppress(OSError):
            os.write(self._pipe, encode(update) + b"\n")

    def say_goodbye(self) -> None:
        """Tells the schedulers that nothing runs here. It waits, as a container ends with the executor."""
        close_lifeline(self._pipe)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
