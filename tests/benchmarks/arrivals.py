"""An open-loop load: jobs are due at fixed times, however the system is doing."""

import asyncio
import time
from collections.abc import Awaitable, Callable

TICKS_A_SECOND = 50
MOST_CALLS = 50
"""Unanswered at once. Later batches wait their turn, and that wait counts in their latency."""


class Arrivals:
    """One small batch each tick, from when it is made. `enqueue` takes its size and when it was due."""

    def __init__(self, rate: int, seconds: float, enqueue: Callable[[int, float], Awaitable[None]]) -> None:
        self._batch = max(1, round(rate / TICKS_A_SECOND))
        self.rate = self._batch * TICKS_A_SECOND
        self.began = time.monotonic()
        self.stored = 0
        self._seconds, self._enqueue = seconds, enqueue
        self._calls = asyncio.Semaphore(MOST_CALLS)
        self._is_stopped = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as calls:
            for tick in range(round(self._seconds * TICKS_A_SECOND) + 1):
                due = self.began + tick / TICKS_A_SECOND
                await asyncio.sleep(due - time.monotonic())
                await self._calls.acquire()
                if self._is_stopped:
                    return
                calls.create_task(self._send(due))

    def stop(self) -> None:
        """Calls that are under way go on to their end."""
        self._is_stopped = True

    def seconds_behind(self, started: int) -> float:
        """How long ago the next job was due, once so many have started."""
        return time.monotonic() - self.began - started / self.rate

    async def _send(self, due: float) -> None:
        await self._enqueue(self._batch, due)
        self.stored += self._batch
        self._calls.release()
