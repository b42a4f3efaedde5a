"""Starts one child process, talks to it, and ends it."""

import asyncio
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import psutil

from jobyard.context import Host, Loan
from jobyard.flows.replay import FlowHost
from jobyard.messages.codec import decode
from jobyard.messages.flows import Answer, AnyRead, Call
from jobyard.messages.leases import Outcome
from jobyard_executor.children.frames import LENGTH_BYTES, FromChild, ToChild, frame
from jobyard_executor.handlers.surroundings import Surroundings
from jobyard_executor.killing import descendants_of, kill_all, kill_family, kill_group
from jobyard_executor.lifelines import close_lifeline, open_lifeline

_COMMAND = (sys.executable, "-P", "-m", "jobyard_executor.children.program")
# How long a retired child has for its `atexit` functions, in which libraries send what they have buffered.
_EXIT_SECONDS = 1

INTERRUPTIONS = ("timeout", "stopped")
"""After an outcome of these kinds, a child is killed: its handler may have been broken off anywhere."""


class ChildsHost(Host, FlowHost, Protocol):
    """The executor's side of an attempt that runs in a child."""

    def begin_in(self, child: "Child") -> None: ...

    def note_ending(self, outcome: Outcome, *, awaits_hook: bool) -> None:
        """The handler has ended by itself. The child tells the app's `on_failure`, if there is cause."""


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
        self.asking: asyncio.Task[None] | None = None
        """For its flow's latest request."""
        self.jobs = 0
        self.idle_since = 0.0
        self._descendants: list[psutil.Process] = []
        self.exit = asyncio.create_task(self._clean_up_after_exit(lifeline))

    @classmethod
    async def spawn(cls, target: str, folder: Path, surroundings: Surroundings) -> "Child":
        """It gets nothing of what a running coroutine may have changed in the executor's surroundings."""
        ours, theirs = socket.socketpair()
        watched, lifeline = open_lifeline()
        try:
            reader, writer = await asyncio.open_connection(sock=ours)
            process = await asyncio.create_subprocess_exec(
                *_COMMAND,
                target,
                *map(str, (theirs.fileno(), watched, surroundings.umask)),
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), watched),
                cwd=folder,
                env=surroundings.environment,
                start_new_session=True,
            )
        except BaseException:
            close_lifeline(lifeline)
            raise
        finally:
            theirs.close()
            os.close(watched)
        return cls(process, reader, writer, lifeline)

    @property
    def memory(self) -> int:
        try:
            return psutil.Process(self.process.pid).memory_info().rss
        except psutil.Error:
            return 0

    async def receive(self) -> FromChild:
        self._arriving = self._arriving or int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
        data = await self._reader.readexactly(self._arriving)
        self._arriving = 0
        return decode(data, FromChild)

    def tell(self, message: ToChild) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame(message))

    async def run(self, host: ChildsHost) -> Outcome:
        self.jobs += 1
        host.begin_in(self)
        self.tell(ToChild(lease=host.lease))
        while not (message := await self._receive_from_handler()).outcome:
            if message.progress:
                host.show_progress(*message.progress)
            elif message.line:
                host.log(message.line)
            elif message.failure:
                host.note_ending(message.failure, awaits_hook=True)
            elif message.lends_for:
                await host.lend_slots(self._new_loan(message.lends_for))
            elif message.reclaims_from:
                loans = self.loans[message.reclaims_from]
                if len(loans) == 1:
                    del self.loans[message.reclaims_from]
                await host.reclaim_slots(loans.pop())
                self.tell(ToChild())
            elif request := message.call or message.read:
                # In a task, so that what the child says meanwhile is heard.
                self.asking = asyncio.create_task(self._answer(host, request))
        if message.outcome.kind not in INTERRUPTIONS:
            host.note_ending(message.outcome, awaits_hook=False)
        return message.outcome

    async def _answer(self, host: ChildsHost, request: Call | AnyRead) -> None:
        """An empty answer says that the attempt has been stopped."""
        reply = ToChild()
        try:
            answer = await host.ask(request)
            reply = ToChild(answer=answer) if isinstance(answer, Answer) else ToChild(stored=answer)
        finally:
            self.tell(reply)

    def _new_loan(self, awaited: int) -> Loan:
        loan = Loan(awaited, lambda why: self.tell(ToChild(deadlock=(awaited, why))), self.memory)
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

    def retire(self) -> None:
        """For one that runs no handler. It exits as any Python program does, or is killed soon after."""
        self._descendants = descendants_of(self.process.pid)
        if not self._writer.is_closing():
            self._writer.write_eof()
        asyncio.get_running_loop().call_later(_EXIT_SECONDS, self.kill)

    def kill(self) -> None:
        if self.process.returncode is None:
            kill_family(self.process.pid)

    async def ended(self) -> None:
        """Waits through any cancellation, because a slot is free only once its handler has stopped."""
        while not self.exit.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([self.exit])

    @property
    def how_it_died(self) -> str:
        if (code := self.process.returncode) is None:
            return "its process closed the link to the executor"
        if code < 0:
            return f"its process was killed: {signal.strsignal(-code)}"
        return f"its process exited with code {code}"

    async def _clean_up_after_exit(self, lifeline: int) -> int:
        code = await self.process.wait()
        kill_all(self._descendants)
        kill_group(self.process.pid)
        close_lifeline(lifeline)
        # A moment later, so that its last words are read. This ends the reader whoever else has the socket.
        asyncio.get_running_loop().call_later(0.5, self._writer.close)
        return code
