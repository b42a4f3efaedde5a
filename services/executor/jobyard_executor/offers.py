"""A server's side of the conversation with the schedulers: one offer after another."""

import asyncio
import logging
import time

from nats.aio.msg import Msg

from jobyard.bus import RETRY_SECONDS, Bus
from jobyard.errors import Invalid
from jobyard.loops import is_being_cancelled, wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import Assignment, Offer, Server
from jobyard.names import quoted
from jobyard_executor.offer_contents import OfferContents
from jobyard_executor.roster import Roster

log = logging.getLogger(__name__)

_RENEW_SECONDS = 1
_REPORT_SECONDS = 0.25
_LARGE_BATCH = 200
_GATHER_SECONDS = 0.003


class Offers:
    def __init__(self, bus: Bus, roster: Roster, server: Server) -> None:
        self._bus, self._roster, self._server = bus, roster, server
        self._resources = roster.resources
        self._app = self._resources.app.name
        self._bounce = f"{subjects.inbox(self._app)}.{server.id}"
        self._sequence = 0
        self._unanswered: OfferContents | None = None
        """What the newest offer said, until it is answered."""
        self._open = False
        """Whether the newest offer may still bring leases."""
        self._answered = asyncio.Event()
        self._offered_at = self._gather_until = 0.0
        self.latest: Assignment | None = None
        """The answer to the last offer, if it had one."""
        self.undeclared = False
        """The scheduler knows neither this release nor, perhaps, the app."""
        self.has_drained = False

    async def open(self) -> None:
        await self._bus.listen(subjects.server(self._app, self._server.id), self._assigned)
        await self._bus.listen(f"{self._bounce}.*", self._bounced)

    async def run(self) -> None:
        # Each new offer outdates the last one's answer, so a slow scheduler is given more and more time.
        patience = 1
        while not is_being_cancelled():
            if not self._bus.connected:
                self.latest = None
            await self._bus.client()
            contents = await self._offer()
            asyncio.get_running_loop().call_soon(self._roster.launch)
            on_same_connection = await self._wait_for_answer(patience)
            if self._unanswered:
                self.latest = None
                patience = min(patience * 2, 4) if on_same_connection and not self._answered.is_set() else 1
                await asyncio.sleep(RETRY_SECONDS if self._answered.is_set() else 0)
                continue
            patience = 1
            if not contents.is_partial:
                await self._wait_for_a_reason_to_offer()
                await self._let_quick_jobs_end()

    async def _offer(self) -> OfferContents:
        roster = self._roster
        self._resources.changed.clear()
        self._resources.has_calls = False
        self._answered.clear()
        self._sequence, self._offered_at = self._sequence + 1, time.monotonic()
        roster.ahead.hand_back_if_late()
        roster.fill_slots()
        roster.announce_slow_starts()
        self._unanswered = contents = OfferContents(roster)
        self._open = True
        offer = Offer(
            server=self._server,
            sequence=self._sequence,
            free=contents.free,
            ahead=contents.ahead,
            held=contents.held,
            reports=contents.reports,
            outcomes=contents.outcomes,
            enough_of=self._resources.lenders.enough_of,
            awaited=roster.awaited,
        )
        await self._bus.publish(
            subjects.scheduler(self._app, "offer"), encode(offer), f"{self._bounce}.{offer.sequence}"
        )
        return contents

    async def _wait_for_answer(self, seconds: int) -> bool:
        """False, without waiting on, once the connection that took the offer is gone."""
        connections = self._bus.connections
        for _ in range(seconds):
            await wait_for(self._answered, 1)
            if connections != self._bus.connections or not self._bus.connected:
                return False
        return True

    async def _wait_for_a_reason_to_offer(self) -> None:
        roster, renew_at = self._roster, time.monotonic() + _RENEW_SECONDS
        while not self._resources.changed.is_set() and (left := renew_at - time.monotonic()) > 0:
            await wait_for(self._resources.changed, min(left, _REPORT_SECONDS))
            roster.announce_slow_starts()
            if roster.with_news or roster.ahead.hand_back_if_late():
                return

    async def _let_quick_jobs_end(self) -> None:
        """Delays the offer briefly, since storing many outcomes costs a scheduler no more than one."""
        roster = self._roster
        while (
            roster.running
            and not self._resources.has_calls
            and (left := self._gather_until - time.monotonic()) > 0
        ):
            self._resources.changed.clear()
            await wait_for(self._resources.changed, left)

    async def _assigned(self, message: Msg) -> None:
        try:
            assignment = decode(message.data, Assignment)
        except Invalid as error:
            log.warning("dropped a malformed assignment: %s", quoted(error))
            return
        self._roster.stop(assignment.timed_out, "job_timed_out")
        self._roster.stop(assignment.stop)
        if assignment.sequence != self._sequence:
            return
        self.latest, self.undeclared = assignment, assignment.undeclared
        if self._unanswered:
            self.has_drained = self._unanswered.while_stopping
            self._unanswered.stored(assignment.answers)
            self._unanswered = None
            self._roster.ahead.note_answer(time.monotonic() - self._offered_at + _GATHER_SECONDS)
        if (assignment.leases or assignment.ahead) and self._open:
            self._open = False
            # Leases that come too late are not held, so the next offer gives them back.
            if not self._resources.stopping:
                self._roster.hold(assignment.leases)
                self._roster.ahead.add(assignment.ahead)
            if len(assignment.leases) + len(assignment.ahead) < _LARGE_BATCH:
                self._gather_until = time.monotonic() + _GATHER_SECONDS
            # If there is more to say, that goes out first, so the scheduler works while a large batch runs.
            has_more_to_say = self._resources.free_slots or self._roster.finished
            if len(assignment.leases) < _LARGE_BATCH or not has_more_to_say:
                self._roster.launch()
            self._roster.fill_slots()
            # The offer is used up. A full server needs no other until something ends.
            if self._resources.free_slots or assignment.pollers or self._resources.stopping:
                self._resources.changed.set()
        self._answered.set()

    async def _bounced(self, message: Msg) -> None:
        """No scheduler is running, or the one that took the offer could not use it."""
        if message.subject == f"{self._bounce}.{self._sequence}":
            self.undeclared = b'"unknown app' in message.data
            if b'"invalid"' in message.data and not self.undeclared:
                log.warning("a scheduler refused an offer: %s", message.data[:500].decode(errors="replace"))
            # If the offer was open, it no longer is.
            self._resources.changed.set()
            self._answered.set()
