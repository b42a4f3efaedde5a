"""For loops that wait, and must notice when they are cancelled."""

import asyncio
from contextlib import suppress


def is_being_cancelled() -> bool:
    """nats-py swallows a cancellation that reaches it while it writes, so a loop that uses it must ask."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Waits until the event is set, or for at most this long."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
