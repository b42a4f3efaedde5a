"""Tells the schedulers what this server's handlers await, and follows their advice."""

import time

from jobyard.bus import Bus
from jobyard.loops import wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.leases import MOST_AWAITED, Advice, Server, Waits
from jobyard_executor.roster import Roster
from jobyard_server.runtime.loops import repeat

# Most waits are over sooner, and cost the schedulers nothing.
_LOOK_SECONDS = 0.25
_RENEW_SECONDS = 1


class WaitReports:
    def __init__(self, bus: Bus, roster: Roster, server: Server) -> None:
        self._bus, self._roster, self._server = bus, roster, server
        self._resources, self._lenders = roster.resources, roster.resources.lenders
        self._reported_at: float | None = None
        """None while the schedulers know of no wait here."""

    async def run(self) -> None:
        await repeat("reporting waits", self._report_if_due, _LOOK_SECONDS, self._lenders.needs_advice)

    async def _report_if_due(self) -> None:
        roster, lenders, began = self._roster, self._lenders, time.monotonic()
        if self._reported_at is None:
            is_due = bool(lenders)
        else:
            is_due = lenders.has_news or lenders.is_at_cap or began - self._reported_at >= _RENEW_SECONDS
        if not is_due:
            return
        lenders.has_news, self._reported_at = False, began - _RENEW_SECONDS
        report = Waits(
            server_id=self._server.id,
            waits=lenders.waits(),
            enough_of=lenders.enough_of,
            room=min(self._server.slots - lenders.slots_filled, MOST_AWAITED),
        )
        # It is soon out of date, so a new one is sent in place of a repeat.
        advice = await self._bus.request(
            subjects.client(self._resources.app.name, "waits"), encode(report), Advice, 2
        )
        self._reported_at = began if report.waits else None
        for deadlock in advice.deadlocks:
            lenders.give_up(deadlock)
        if advice.awaited != roster.awaited:
            roster.awaited = advice.awaited
            self._resources.changed.set()
        # Waits that take long to follow are followed less often.
        await wait_for(lenders.needs_advice, min(10 * (time.monotonic() - began), 5))
