"""Takes one app's turns, one after another, and sends what each has to say once it has committed."""

import asyncio
import time
from datetime import timedelta

from jobyard.bus import Bus
from jobyard.errors import Invalid, Refused, Unavailable
from jobyard.loops import is_being_cancelled, wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.leases import Assignment
from jobyard.messages.replies import Reply
from jobyard_scheduler.agenda import Agenda
from jobyard_scheduler.metrics import TurnMetrics
from jobyard_scheduler.rules.offers import lease_of, timed_out_tokens
from jobyard_scheduler.steps import take_turn
from jobyard_scheduler.turn import Memory, Turn
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.pool import Database, Lock
from jobyard_server.runtime.loops import log_fault

# Long enough that one bad request, or one broken connection, does not count.
_STUCK_SECONDS = 3


class Desk:
    """What arrives during a turn forms the next one, so batches grow with the load."""

    def __init__(
        self,
        app: str,
        scheduler_id: str,
        database: Database,
        bus: Bus,
        lease: timedelta,
        has_events: asyncio.Event,
    ) -> None:
        self.app = app
        self.agenda = Agenda()
        self.wake = asyncio.Event()
        """Set this after adding to the agenda, or to make the desk look at the tables."""
        self._has_events = has_events
        self.has_due_jobs = asyncio.Event()
        self._id, self._database, self._bus, self._lease = scheduler_id, database, bus, lease
        self._memory: Memory | None = None
        self._rest = 0.0
        self._metrics = TurnMetrics()
        self._failing_since: float | None = None
        self.is_stuck = False
        """Its turns have done nothing but fail for a while."""

    async def run(self) -> None:
        while not is_being_cancelled():
            self.wake.clear()
            await self._attempt(self.agenda.take())
            if not (self.agenda or is_being_cancelled()):
                await wait_for(self.wake, self._rest)

    async def _attempt(self, agenda: Agenda) -> None:
        memory, began = self._memory or Memory(Catalog(self.app)), time.monotonic()
        try:
            async with self._database.locked(Lock.APP, self.app) as connection:
                # From here on the memory runs ahead of the tables, so it is kept only if the turn commits.
                self._memory = None
                turn = await take_turn(connection, memory, agenda)
        except Exception as error:
            self._failing_since = self._failing_since or time.monotonic()
            self.is_stuck = time.monotonic() - self._failing_since > _STUCK_SECONDS
            await self._recover(agenda, error)
        else:
            self._failing_since, self.is_stuck = None, False
            self._memory = memory
            self.agenda.put_back(turn.deferred)
            self._rest = 0 if turn.unfinished else self._seconds_until_needed(turn)
            await self._send(turn)
            self._metrics.count(turn.changes, time.monotonic() - began)

    async def _recover(self, agenda: Agenda, error: Exception) -> None:
        """Senders are told to try again after an outage. An entry that breaks a turn fails alone."""
        refusal: Refused
        if isinstance(error, Unavailable):
            refusal = error
        elif len(parts := list(agenda.singly())) > 1:
            for part in parts:
                await self._attempt(part)
            return
        else:
            log_fault(f"a turn of {self.app}", error)
            refusal = Invalid(f"the scheduler could not store this ({type(error).__name__}): see its log")
        for subject in agenda.reply_subjects:
            await self._bus.publish(subject, encode(Reply.of(refusal)))
        self._rest = 0.2
        if refusal is error:
            await asyncio.sleep(0.1)

    def _seconds_until_needed(self, turn: Turn) -> float:
        changes = turn.changes
        due = changes.board.line.next_due(changes.now) if turn.memory.open_offers else None
        times = (
            changes.now + changes.catalog.settings.cycle,
            due,
            turn.gate_opens_at,
            changes.board.alarms.first(),
        )
        return (min(filter(None, times)) - changes.now).total_seconds()

    async def _send(self, turn: Turn) -> None:
        changes, bus = turn.changes, self._bus
        handouts = {handout.offer.server.id: handout for handout in turn.handouts}
        due_groups = changes.board.line.due_groups(changes.now)
        has_due_pollers = any(not group.slots for group in due_groups)
        has_pollers = has_due_pollers or changes.catalog.has_pollers
        for server_id in {*handouts, *changes.stops}:
            handout = handouts.get(server_id)
            offer = handout.offer if handout else None
            jobs = handout.jobs if handout else []
            leases = [lease_of(changes, job, turn.args[job.id], offer.server) for job in jobs if offer]
            sequence = offer.sequence if offer else None
            assignment = Assignment(
                sequence=sequence,
                leases=leases,
                stop=changes.stops[server_id],
                timed_out=timed_out_tokens(changes, server_id),
                undeclared=offer is not None and offer.server.release not in changes.catalog.releases,
                pollers=has_pollers,
                lease_seconds=self._lease.total_seconds(),
            )
            # NATS answers on the reply subject if the server is not there to take its leases.
            bounce = subjects.undelivered(self._id, self.app, server_id, sequence) if leases else ""
            await bus.publish(subjects.server(self.app, server_id), encode(assignment), bounce)
        for subject, answer in turn.answers:
            await bus.publish(subject, encode(Reply.of(answer)))
        if changes.ended:
            await bus.publish(subjects.ended(self.app), encode(changes.ended))
        if due_groups:
            self.has_due_jobs.set()
        if changes.events:
            self._has_events.set()
        if changes.may_have_freed_work and self._is_an_offer_open_elsewhere(turn, has_due_pollers):
            await bus.publish(subjects.wake(self.app), self._id.encode())

    def _is_an_offer_open_elsewhere(self, turn: Turn, has_pollers: bool) -> bool:
        board, now = turn.changes.board, turn.changes.now
        return any(
            offer.is_open(now) and (offer.free or has_pollers) and server_id not in turn.memory.open_offers
            for server_id, offer in board.offers.items()
        )
