"""Answers the offers that have arrived, and those still open for which there is now work."""

from functools import partial

from jobyard import limits
from jobyard.messages.leases import Offer
from jobyard_scheduler.agenda import MOST_JOBS
from jobyard_scheduler.rules.claim import Claim
from jobyard_scheduler.rules.job import Bucket, Group, Job
from jobyard_scheduler.rules.offers import Handout, may_be_served
from jobyard_scheduler.store import jobs
from jobyard_scheduler.turn import Turn
from jobyard_server.gates import Gates, Passage


async def serve(turn: Turn, arrived: list[Offer]) -> None:
    changes, fresh = turn.changes, {offer.server.id for offer in arrived}
    # Those that have waited longest come first.
    offers = [*(offer for key, offer in turn.memory.open_offers.items() if key not in fresh), *arrived]
    handouts = [Handout(changes, offer) for offer in offers if may_be_served(changes, offer)]
    # An outdated offer gets nothing, but its server must still hear that its outcomes are stored.
    turn.handouts = [Handout(changes, offer) for offer in arrived if not may_be_served(changes, offer)]
    for handout in handouts:
        if handout.offer.server.id in fresh:
            handout.reconcile()
    if changes.must_write_before_claim:
        await turn.written()
    if handouts and (groups := changes.board.line.due_groups(changes.now)):
        await _Filling(turn).fill(handouts, groups)
    turn.memory.open_offers = {}
    for handout in handouts:
        offer = handout.offer
        if is_open := not (handout.jobs or offer.server.draining):
            turn.memory.open_offers[offer.server.id] = offer
        if handout.jobs or offer.server.id in fresh:
            turn.handouts.append(handout)
            changes.note_offer(offer.server.id, offer.sequence, offer.free, is_open=is_open)


class _Filling:
    """Fills handouts from the buckets that the gates leave open."""

    def __init__(self, turn: Turn) -> None:
        changes, board = turn.changes, turn.changes.board
        self._turn, self._line, self._now = turn, board.line, changes.now
        board.read_ahead.tidy()
        self._claim = Claim(board.line, changes.now, board.read_ahead.jobs)
        running = ((job.type, job.tenant or "") for job in board.leased.values())
        self._gates = Gates(changes.catalog, changes.now, board.starts, running)
        for job in board.leased.values() if changes.catalog.has_gates else ():
            if job.claiming:
                self._gates.reserve(job.type, job.tenant or "")
        self._jobs_left, self._bytes_left = MOST_JOBS, limits.BATCH_BYTES

    async def fill(self, handouts: list[Handout], groups: list[Group]) -> None:
        for handout in handouts:
            if handout.offer.awaited and handout.free > 0:
                await self._give_awaited(handout)
        sizes = {group.slots for group in groups}
        if sizes - {0, 1}:
            # So that a large job goes where it can begin at once.
            handouts = sorted(handouts, key=lambda handout: -handout.free)
        for for_pollers in sorted({size == 0 for size in sizes}, reverse=True):
            wanted = sum(handout.room(for_pollers=for_pollers) for handout in handouts)
            for handout in handouts:
                room, size = handout.room(for_pollers=for_pollers), handout.bytes_left
                await self._fill(handout, min(wanted, MOST_JOBS), for_pollers)
                wanted -= room
                self._bytes_left -= size - handout.bytes_left

    async def _fill(self, handout: Handout, wanted: int, for_pollers: bool) -> None:
        gated = self._turn.changes.catalog.has_gates
        accepts = partial(self._lets_through, handout) if gated else handout.accepts

        def takes(group: Group) -> bool:
            fits = (group.slots == 0) == for_pollers and handout.takes(group)
            return fits and self._is_open(self._gates.for_all(group.type, group.queue))

        while (room := handout.room(for_pollers=for_pollers)) and (
            front := self._line.front(self._now, room, takes, self._passage)
        ):
            if self._jobs_left <= 0 or self._bytes_left <= 0:
                self._turn.unfinished = True
                return
            if unread := self._claim.to_read(front, room):
                await self._read(unread, wanted)
                continue
            for job in self._claim.take(front, accepts, room):
                self._give(handout, job)

    async def _give_awaited(self, handout: Handout) -> None:
        """These jobs jump the line, because the server takes no more of their type until one of them ends."""
        for job in await self._turn.load(handout.offer.awaited):
            is_due = job.in_line and job.position[0] <= self._now
            if is_due and handout.may_run(job.bucket.group) and self._lets_through(handout, job):
                self._turn.changes.must_write_before_claim = True
                self._give(handout, job)
        await self._turn.written()

    def _give(self, handout: Handout, job: Job) -> None:
        self._jobs_left -= 1
        if handout.give(job) and self._turn.changes.catalog.has_gates:
            self._gates.note_running(job.type, job.tenant or "")
            self._turn.changes.count_start(job)

    async def _read(self, buckets: list[Bucket], wanted: int) -> None:
        turn, entered = self._turn, self._turn.changes.entered
        read_ahead, room = turn.changes.board.read_ahead, max(self._passage(each).room for each in buckets)
        most = min((wanted + read_ahead.extra) // len(buckets), room) + 1
        heads = {
            each: self._line.heads[each]
            for each in buckets
            if not (each in entered and entered[each].are_all)
        }
        fronts = await jobs.fronts(await turn.connection(), turn.app, heads, self._now, most) if heads else {}
        read_ahead.note_read(wanted)
        for bucket in buckets:
            unwritten = entered[bucket].jobs if bucket in entered else ()
            self._claim.have_read(bucket, fronts.get(bucket, []), most, unwritten)
        # New jobs that may start at once are better inserted as running.
        if all(len(fronts.get(bucket, ())) == most for bucket in entered):
            await turn.write_meanwhile()

    def _lets_through(self, handout: Handout, job: Job) -> bool:
        return self._gates.for_tenant(job.type, job.queue, job.tenant or "").room > 0 and handout.accepts(job)

    def _passage(self, bucket: Bucket) -> Passage:
        return self._gates.for_tenant(bucket.group.type, bucket.group.queue, bucket.tenant)

    def _is_open(self, passage: Passage) -> bool:
        if not passage.room and passage.until:
            self._turn.gate_opens_at = min(passage.until, self._turn.gate_opens_at or passage.until)
        return passage.room > 0
