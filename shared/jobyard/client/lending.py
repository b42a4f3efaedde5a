"""A handler that awaits another job lends out its slots while it waits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from jobyard.context import Host, Loan
from jobyard.errors import Deadlock


@asynccontextmanager
async def lending_slots(waiter: Host, awaited: int, patience: asyncio.Timeout) -> AsyncIterator[None]:
    """Otherwise a server full of waiting handlers would have no slot for the jobs that they wait for.

    If the wait turns out to be hopeless, this ends `patience` early, and raises `Deadlock` in its place.
    """
    loop = asyncio.get_running_loop()
    why: str | None = None

    def give_up(message: str) -> None:
        nonlocal why
        # The wait may be over by now.
        with suppress(RuntimeError):
            patience.reschedule(0)
            why = message

    def from_any_thread(message: str) -> None:
        # Its loop may even be closed.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(give_up, message)

    loan = Loan(awaited, from_any_thread)
    try:
        await waiter.lend_slots(loan)
        yield
    except TimeoutError:
        if why:
            raise Deadlock(why) from None
        raise
    finally:
        await waiter.reclaim_slots(loan)
