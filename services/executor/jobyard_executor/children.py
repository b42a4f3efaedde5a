"""The child processes in which plain `def` handlers run."""

import asyncio
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from jobyard.context import Host, Loan
from jobyard.messages.codec import decode
from jobyard.messages.leases import Outcome
from jobyard_executor.calls import ended
from jobyard_executor.frames import LENGTH_BYTES, FromChild, ToChild, frame
from jobyard_executor.killing import kill_family, kill_group
from jobyard_executor.lifelines import close_lifeline, open_lifeline

_COMMAND = (sys.executable, "-P", "-m", "jobyard_executor.child")
_IDLE_SECONDS = 300
# While there are more children than slots, as waiting handlers and pollers can bring about.
_SURPLUS_IDLE_SECONDS = 10


class Child:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        lifeline: int,
    ) -> None:
        self.process, self._reader, self._writer = process, reader, writer
        self._arriving = 0
        """The length of a message that has begun to arrive."""
        self.ready = False
        self.loans: dict[int, list[Loan]] = {}
        """By the job that its handler awaits."""
        self.idle_since = 0.0
        self.exit = asyncio.create_task(self._clean_up_after_exit(lifeline))

    @classmethod
    async def spawn(cls, target: str, folder: Path) -> "Child":
        ours, theirs = socket.socketpair()
        watched, lifeline = open_lifeline()
        try:
            reader, writer = await asyncio.open_connection(sock=ours)
            process = await asyncio.create_subprocess_exec(
                *_COMMAND,
                target,
                str(theirs.fileno()),
                str(watched),
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), watched),
                cwd=folder,
                start_new_session=True,
            )
        except BaseException:
            close_lifeline(lifeline)
            raise
        finally:
            theirs.close()
            os.close(watched)
        return cls(process, reader, writer, lifeline)

    async def receive(self) -> FromChild:
        self._arriving = self._arriving or int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
        data = await self._reader.readexactly(self._arriving)
        self._arriving = 0
        return decode(data, FromChild)

    async def run(self, host: Host) -> Outcome:
        self._writer.write(frame(ToChild(lease=host.lease)))
        while not (message := await self._receive_from_handler()).outcome:
            if message.progress:
                host.show_progress(*message.progress)
            elif message.line:
                host.log(message.line)
            elif message.lends_for:
                await host.lend_slots(self._new_loan(message.lends_for))
            elif message.reclaims_from:
                loans = self.loans[message.reclaims_from]
                if len(loans) == 1:
                    del self.loans[message.reclaims_from]
                await host.reclaim_slots(loans.pop())
                self._writer.write(frame(ToChild()))
        return message.outcome

    def _new_loan(self, awaited: int) -> Loan:
        def tell_child(why: str) -> None:
            if not self._writer.is_closing():
                self._writer.write(frame(ToChild(deadlock=(awaited, why))))

        loan = Loan(awaited, tell_child)
        with suppress(psutil.Error):
            loan.process_bytes = psutil.Process(self.process.pid).memory_info().rss
        self.loans.setdefault(awaited, []).append(loan)
        return loan

    async def _receive_from_handler(self) -> FromChild:
        """A large outcome arrives in parts, and its handler has returned by the first: too late to cancel."""
        try:
            return await self.receive()
        except asyncio.CancelledError:
            if self._arriving and (message := await self.receive()).outcome:
                return message
            raise

    def kill(self) -> None:
        if self.process.returncode is None:
            kill_family(self.process.pid)

    async def _clean_up_after_exit(self, lifeline: int) -> int:
        code = await self.process.wait()
        kill_group(self.process.pid)
        close_lifeline(lifeline)
        # A moment later, so that its last words are read. This ends the reader whoever else has the socket.
        asyncio.get_running_loop().call_later(0.5, self._writer.close)
        return code


class Children:
    """A child is spawned when none is idle, and reused until it dies or has long been idle."""

    def __init__(self, target: str) -> None:
        self._target, self._folder = target, Path.cwd()
        self._all: set[Child] = set()
        self._idle: list[Child] = []
        self._stopping = False

    @property
    def pids(self) -> list[int]:
        return [child.process.pid for child in self._all]

    async def run(self, host: Host, begin: Callable[[], None]) -> Outcome:
        """Calls `begin` as the handler begins. However this ends, the handler has stopped by then."""
        lease = host.lease
        child = None if lease.isolated else self._take_idle()
        reusable = False
        try:
            if not child:
                child = await self._spawn()
                await child.receive()
                child.ready = True
                if self._stopping:
                    child.process.terminate()
            begin()
            outcome = await child.run(host)
            reusable = not (lease.isolated or child.loans) and outcome.kind != "timeout"
        except (asyncio.IncompleteReadError, OSError) as error:
            if not child:
                return ended(lease, "error", f"no process could be started for it: {error}")
            await asyncio.wait([child.exit], timeout=1)
            return ended(
                lease, "crashed" if lease.isolated else "error", _how_it_died(child.process.returncode)
            )
        finally:
            if child and reusable:
                child.idle_since = time.monotonic()
                self._idle.append(child)
            elif child:
                await _end(child)
        return outcome

    def announce_shutdown(self) -> None:
        """Makes `ctx.stopping` true in the children that run a handler, or will."""
        self._stopping = True
        for child in self._all:
            if child.ready and child.process.returncode is None:
                with suppress(ProcessLookupError):
                    os.kill(child.process.pid, signal.SIGTERM)

    def retire_idle(self, slots: int) -> None:
        surplus = len(self._all) - slots
        while self._idle and time.monotonic() - self._idle[0].idle_since > (
            _SURPLUS_IDLE_SECONDS if surplus > 0 else _IDLE_SECONDS
        ):
            self._idle.pop(0).kill()
            surplus -= 1

    async def close(self) -> None:
        await asyncio.gather(*map(_end, list(self._all)))

    def _take_idle(self) -> Child | None:
        while self._idle:
            if (child := self._idle.pop()).process.returncode is None:
                return child
        return None

    async def _spawn(self) -> Child:
        child = await Child.spawn(self._target, self._folder)
        self._all.add(child)
        child.exit.add_done_callback(lambda _: self._all.discard(child))
        return child


async def _end(child: Child) -> None:
    """Waits through any cancellation, because a slot is free only once its handler has stopped."""
    child.kill()
    while not child.exit.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([child.exit])


def _how_it_died(code: int | None) -> str:
    if code is None:
        return "its process closed the link to the executor"
    if code < 0:
        return f"its process was killed: {signal.strsignal(-code)}"
    return f"its process exited with code {code}"
