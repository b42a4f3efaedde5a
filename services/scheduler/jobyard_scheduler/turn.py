"""One turn: the transaction in which an app's jobs change. It loads, lets the rules decide, and writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from asyncpg import Connection

from jobyard import limits
from jobyard.errors import NotFound, Refused
from jobyard.messages.jobs import Accepted, AnyCommand, Enqueue, NewJob, Origin
from jobyard.messages.leases import Lease, Offer
from jobyard.service.catalog import Catalog
from jobyard_scheduler.agenda import MOST_JOBS, Agenda, Request
from jobyard_scheduler.rules import recovery
from jobyard_scheduler.rules.admission import Admission, TwinKey, twin_key
from jobyard_scheduler.rules.board import Board
from jobyard_scheduler.rules.changes import Changes, ReceiptKey
from jobyard_scheduler.rules.claim import Claim
from jobyard_scheduler.rules.commands import apply_command
from jobyard_scheduler.rules.offers import Handout, hear, lease_of, may_be_served
from jobyard_scheduler.rules.transitions import stop
from jobyard_scheduler.store import inbox, jobs, journal


@dataclass
class Memory:
    """What a scheduler keeps of an app from one turn to the next. All of it can be read again."""

    catalog: Catalog
    board: Board | None = None
    inbox_cursor: inbox.InboxCursor = field(default_factory=inbox.InboxCursor)
    open_offers: dict[str, Offer] = field(default_factory=dict)


class Turn:
    """After `take` and the commit, its attributes say what to send."""

    def __init__(self, connection: Connection, memory: Memory, changes: Changes) -> None:
        self._connection, self._memory, self._app = connection, memory, memory.catalog.app
        self._args: dict[int, bytes] = {}
        self.changes = changes
        self.answers: list[tuple[str, Accepted | Refused]] = []
        self.leases: dict[str, tuple[Offer, list[Lease]]] = {}
        """For each server to answer, its offer and its leases."""
        self.deferred = Agenda()
        self.unfinished = False
        """A step stopped at its bound, so the next turn should follow at once."""

    @classmethod
    async def take(cls, connection: Connection, memory: Memory, agenda: Agenda) -> "Turn":
        """The connection must hold the app's lock."""
        catalog = memory.catalog
        opening = await journal.open_turn(connection, catalog.app, memory.inbox_cursor)
        await catalog.load(connection, opening.version)
        memory.board = await journal.current_board(
            connection, catalog.app, memory.board, opening, catalog.settings.fair
        )
        turn = cls(connection, memory, Changes(catalog, memory.board, opening.now))
        await turn._work_through(agenda)
        return turn

    async def _work_through(self, agenda: Agenda) -> None:
        changes = self.changes
        for undelivered in agenda.undelivered:
            recovery.recall(changes, undelivered)
        for request in agenda.offers:
            hear(changes, request.message)
        if agenda.roll_call:
            recovery.recover(changes, agenda.roll_call)
            changes.board.forget_offers(before=changes.now - timedelta(minutes=1))
        await self._admit(agenda.enqueues)
        await self._apply(agenda.commands)
        if agenda.abort_overdue:
            await self._abort_overdue()
        await self._serve([request.message for request in agenda.offers])
        await journal.close_turn(self._connection, changes)

    async def _admit(self, requests: list[Request[Enqueue]]) -> None:
        entries = await inbox.take(self._connection, self._app, self._memory.inbox_cursor, MOST_JOBS)
        if self._memory.inbox_cursor.ids:
            # Jobs whose fate depends on earlier ones must not overtake what is left in the inbox.
            self.unfinished = True
            self.deferred.enqueues = [request for request in requests if _looks_back(request.message)]
            requests = [request for request in requests if not _looks_back(request.message)]
        if not (entries or requests):
            return
        sent = [(new, request.message.origin) for request in requests for new in request.message.jobs]
        admission = await self._admission(
            [*sent, *((entry.job, entry.origin) for entry in entries)],
            [(request.message.origin.caller, request.message.key) for request in requests],
            len(sent),
        )
        for entry in entries:
            admission.accept_from_inbox(entry)
        for request in requests:
            self._answer(request.reply_to, partial(admission.accept, request.message))

    async def _admission(
        self, new_jobs: list[tuple[NewJob, Origin]], keys: list[ReceiptKey], count: int
    ) -> Admission:
        keys += [(origin.caller, new.idempotency_key) for new, origin in new_jobs if new.idempotency_key]
        twins = await self._twins(
            [twin_key(new.type, new.tenant, new.unique) for new, _ in new_jobs if new.unique]
        )
        receipts = await jobs.receipts(self._connection, self._app, keys)
        return Admission(self.changes, receipts, twins, iter(await jobs.new_ids(self._connection, count)))

    async def _apply(self, requests: list[Request[AnyCommand]]) -> None:
        if not requests:
            return
        changes = self.changes
        await self._write()
        keys = [(request.message.origin.caller, request.message.key) for request in requests]
        receipts = await jobs.receipts(self._connection, self._app, keys)
        found = await jobs.by_ids(
            self._connection, self._app, {request.message.job_id for request in requests}
        )
        targets = {job.id: changes.board.leased.get(job.id, job) for job in found}

        def apply(command: AnyCommand, key: ReceiptKey, twin: int | None) -> Accepted:
            if key not in receipts:
                if command.job_id not in targets:
                    raise NotFound(f"app {self._app} has no job {command.job_id}")
                apply_command(changes, targets[command.job_id], command, twin)
                receipts[key] = changes.receipts[key] = Accepted([command.job_id], [])
            return receipts[key]

        for request, key in zip(requests, keys, strict=True):
            job = targets.get(request.message.job_id)
            if not job and self._memory.inbox_cursor.ids:
                self.deferred.commands.append(request)
                continue
            twins = await self._twins([twin_key(job.type, job.tenant, job.unique_key)] if job else [])
            self._answer(
                request.reply_to, partial(apply, request.message, key, next(iter(twins.values()), None))
            )

    async def _abort_overdue(self) -> None:
        await self._write()
        overdue = await jobs.overdue(self._connection, self._app, self.changes.now, MOST_JOBS)
        for job in overdue:
            stop(self.changes, self.changes.board.leased.get(job.id, job), "deadline")
        if len(overdue) == MOST_JOBS:
            self.deferred.abort_overdue = self.unfinished = True

    async def _serve(self, arrived: list[Offer]) -> None:
        """Answers the offers that have arrived, and those still open for which there is now work."""
        changes = self.changes
        self.leases = {offer.server.id: (offer, []) for offer in arrived}
        # Those that have waited longest come first.
        offers = [
            *(offer for key, offer in self._memory.open_offers.items() if key not in self.leases),
            *arrived,
        ]
        handouts = [Handout(changes, offer) for offer in offers if may_be_served(changes, offer)]
        for handout in handouts:
            if handout.offer.server.id in self.leases:
                handout.reconcile()
        if changes.line_changed:
            await self._write()
        await self._claim([handout for handout in handouts if handout.room])
        await self._write()
        self._memory.open_offers = {}
        for handout in handouts:
            server_id, sequence = handout.offer.server.id, handout.offer.sequence
            if is_open := handout.room > 0 and not handout.jobs:
                self._memory.open_offers[server_id] = handout.offer
            if handout.jobs or server_id in self.leases:
                self.leases[server_id] = (
                    handout.offer,
                    [lease_of(job, self._args[job.id]) for job in handout.jobs],
                )
                changes.note_offer(server_id, sequence, is_open=is_open)

    async def _claim(self, handouts: list[Handout]) -> None:
        now, line = self.changes.now, self.changes.board.line
        claim = Claim(line, now)
        wanted = sum(handout.room for handout in handouts)
        jobs_left, bytes_left = MOST_JOBS, limits.BATCH_BYTES
        for handout in handouts:
            room, size = handout.room, handout.bytes_left
            while handout.room and (front := line.front(now, handout.room, handout.takes, lambda _: True)):
                if jobs_left <= 0 or bytes_left <= 0:
                    self.unfinished = True
                    return
                if unread := claim.to_read(front, handout.room):
                    most = min(wanted, MOST_JOBS) // len(unread) + 1
                    heads = {bucket: line.heads[bucket] for bucket in unread}
                    for bucket, read in (
                        await jobs.fronts(self._connection, self._app, heads, now, most)
                    ).items():
                        claim.have_read(bucket, read, most)
                    continue
                for job in claim.take(front, handout.has_room_for):
                    handout.give(job)
                    jobs_left -= 1
            wanted -= room
            bytes_left -= size - handout.bytes_left

    async def _twins(self, keys: Sequence[TwinKey | None]) -> dict[TwinKey, int]:
        wanted = {key for key in keys if key}
        if wanted:
            await self._write()
        return await jobs.twins(self._connection, self._app, wanted)

    async def _write(self) -> None:
        self._args.update(await jobs.write(self._connection, self.changes))

    def _answer(self, reply_to: str, decide: Callable[[], Accepted]) -> None:
        try:
            self.answers.append((reply_to, decide()))
        except Refused as refusal:
            self.answers.append((reply_to, refusal))


def _looks_back(request: Enqueue) -> bool:
    return any(new.unique or new.idempotency_key for new in request.jobs)
