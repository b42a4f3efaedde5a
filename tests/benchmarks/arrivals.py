"""An open-loop load: jobs are due at fixed times, however the system is doing."""

import asyncio
import time

from tests.benchmarks.jobyard_app import app, arrival

TICK_SECONDS = 0.02
MOST_CALLS = 50
"""Unanswered at once. Later batches wait their turn, and that wait counts in their latency."""


class Arrivals:
    """One small batch each tick, from when it is made."""

    def __init__(self, rate: float, seconds: float) -> None:
        self.batch = max(1, round(rate * TICK_SECONDS))
        self.ticks = round(seconds / TICK_SECONDS)
        self.began = time.monotonic()
        self.stored = 0
        self._calls = asyncio.Semaphore(MOST_CALLS)

    def due(self, tick: int) -> float:
        return self.began + tick * TICK_SECONDS

    async def run(self) -> None:
        async with asyncio.TaskGroup() as calls:
            for tick in range(self.ticks):
                await asyncio.sleep(self.due(tick) - time.monotonic())
                await self._calls.acquire()
                calls.create_task(self._send(tick))

    async def _send(self, tick: int) -> None:
        # Prepared once for the batch, because the load shares its cores with what it measures.
        await app.enqueue_many([arrival.prepare(tick=tick)] * self.batch)
        self.stored += self.batch
        self._calls.release()
