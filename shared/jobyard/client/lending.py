"""What changes when the one who awaits a job is itself a handler."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jobyard.context import Host
from jobyard.errors import Deadlock
from jobyard.messages.jobs import Standing


def check_can_end(app: str, awaited: Standing, waiter: Host) -> None:
    lease = waiter.lease
    if awaited.id == lease.job_id:
        raise Deadlock(f"job {awaited.id} awaits its own result")
    if lease.lane == (app, awaited.queue, awaited.key or "") and awaited.state == "waiting":
        raise Deadlock(
            f"job {awaited.id} is behind job {lease.job_id}, which awaits it, in their lane:"
            " give it another key or queue, or do not await it"
        )


@asynccontextmanager
async def lending_slots(waiter: Host, awaited: int) -> AsyncIterator[None]:
    """Otherwise a server full of waiting handlers would have no slot for the jobs that they wait for."""
    await waiter.lend_slots(awaited)
    try:
        yield
    finally:
        await waiter.reclaim_slots(awaited)
