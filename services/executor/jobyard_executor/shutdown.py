"""An executor's last seconds: it lets jobs finish, stops the rest, reports, and exits whatever happens."""

import asyncio
import logging
import os
import sys
import threading
import time
from collections.abc import Callable

from jobyard_executor.offers import Offers
from jobyard_executor.roster import Roster

log = logging.getLogger(__name__)

# After the grace period: for handlers to stop, then for outcomes to be stored, then for the lifespan to end.
_STOP_SECONDS, _REPORT_SECONDS, _LAST_SECONDS = 1, 2, 1.5


class Shutdown:
    def __init__(self, roster: Roster, grace_seconds: float) -> None:
        self._roster, self._grace_seconds = roster, grace_seconds
        self._resources = roster.resources
        self._grace_ends = 0.0
        self._begun = asyncio.Event()

    def begin(self, loop: asyncio.AbstractEventLoop) -> None:
        """For a signal handler. A second call ends the grace period at once."""
        grace = 0 if self._resources.stopping else self._grace_seconds
        self._resources.stopping = True
        self._grace_ends = time.monotonic() + grace
        self._resources.children.announce_shutdown()
        _exit_within(grace + _STOP_SECONDS + _REPORT_SECONDS + _LAST_SECONDS)
        loop.call_soon_threadsafe(self._begun.set)

    async def drain(self, offers: Offers) -> None:
        """Waits for `begin`, and returns when the server holds nothing more, or its time is up."""
        await self._begun.wait()
        roster = self._roster
        log.info("stopping, with %d jobs running", len(roster.running))
        roster.give_up_claims()
        self._resources.changed.set()
        await self._until(lambda: not (roster.running or roster.finished), after_grace=0)
        roster.stop(list(roster.running))
        await self._until(lambda: not roster.running, after_grace=_STOP_SECONDS)
        await self._until(lambda: not roster.finished, after_grace=_STOP_SECONDS + _REPORT_SECONDS)
        # The answer to a draining offer shows that leases which crossed the signal have been taken back.
        answered_by = time.monotonic() + 0.5
        await self._until(lambda: offers.has_drained or time.monotonic() > answered_by, _STOP_SECONDS)

    def finish(self) -> None:
        """Once the loop has ended. A handler that never stopped may keep the interpreter from exiting."""
        _exit_within(0 if self._roster.running else _LAST_SECONDS)

    async def _until(self, done: Callable[[], bool], after_grace: float) -> None:
        while not done() and time.monotonic() < self._grace_ends + after_grace:
            await asyncio.sleep(0.02)


def _exit_within(seconds: float) -> None:
    """For when a handler blocks the loop, or has left a thread running."""

    def leave() -> None:
        try:
            sys.stdout.flush()
        finally:
            os._exit(0)

    if not seconds:
        leave()
    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()
