"""Gives each plain `def` handler a child process, and decides how long a child is kept."""

import asyncio
import logging
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobyard import limits
from jobyard.messages.leases import Outcome
from jobyard_executor.children.process import INTERRUPTIONS, Child, ChildsHost
from jobyard_executor.handlers.endings import ended
from jobyard_executor.handlers.surroundings import Surroundings

log = logging.getLogger(__name__)

_IDLE_SECONDS = 300
# Applies while there are more children than slots, which waiting handlers and pollers can cause.
_SURPLUS_IDLE_SECONDS = 10


class ChildLimits(NamedTuple):
    """A child that has reached either of these is replaced, between two jobs."""

    jobs: int | None = None
    memory: int | None = None


class Children:
    """A child is spawned when none is idle, and reused until it dies, is worn out or has long been idle."""

    def __init__(self, target: str, surroundings: Surroundings, most: ChildLimits) -> None:
        """Made before the app is imported, because that may leave the folder in which it was found."""
        self._target, self._folder, self._surroundings, self._most = target, Path.cwd(), surroundings, most
        self._all: set[Child] = set()
        self._idle: list[Child] = []
        self._stopping = False

    @property
    def pids(self) -> list[int]:
        return [child.process.pid for child in self._all]

    async def run(self, host: ChildsHost) -> Outcome:
        """However this ends, the handler has stopped by then."""
        lease = host.lease
        child = None if lease.isolated else self._take_idle()
        is_sound = False
        try:
            if not child:
                child = await self._spawn()
                await child.receive()
                child.ready = True
                if self._stopping:
                    child.process.terminate()
            outcome = await child.run(host)
            is_waiting = child.loans or (child.asking and not child.asking.done())
            is_sound = not is_waiting and outcome.kind not in INTERRUPTIONS
        except (asyncio.IncompleteReadError, OSError) as error:
            if not child:
                return ended(lease, "error", f"no process could be started for it: {error}")
            await asyncio.wait([child.exit], timeout=1)
            return ended(lease, "crashed" if lease.isolated else "error", child.how_it_died)
        finally:
            if child and not is_sound:
                child.kill()
                await child.ended()
        if lease.isolated or self._is_worn_out(child):
            child.retire()
            # Wait for its exit, so that it and its replacement do not hold memory at the same time.
            await child.ended()
        else:
            child.idle_since = time.monotonic()
            self._idle.append(child)
        return outcome

    def _is_worn_out(self, child: Child) -> bool:
        if self._most.memory and (memory := child.memory) > self._most.memory:
            log.info("replacing a child that holds %d MiB after %d jobs", memory // limits.MIB, child.jobs)
            return True
        return child.jobs == self._most.jobs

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
            self._idle.pop(0).retire()
            surplus -= 1

    async def close(self) -> None:
        for child in self._all:
            if child in self._idle:
                child.retire()
            else:
                child.kill()
        await asyncio.gather(*(child.ended() for child in self._all))

    def _take_idle(self) -> Child | None:
        while self._idle:
            if (child := self._idle.pop()).process.returncode is None:
                return child
        return None

    async def _spawn(self) -> Child:
        child = await Child.spawn(self._target, self._folder, self._surroundings)
        self._all.add(child)
        child.exit.add_done_callback(lambda _: self._all.discard(child))
        return child
