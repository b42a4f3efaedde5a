"""One turn: the transaction in which an app's jobs change. Its steps load, decide and write."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from asyncpg import Connection

from jobyard.errors import Refused
from jobyard.messages.jobs import Accepted, Enqueue
from jobyard.messages.leases import Offer
from jobyard_scheduler.agenda import Agenda
from jobyard_scheduler.rules.admission import TwinKey, receipt_keys, sent_keys, twin_key
from jobyard_scheduler.rules.board import Board
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.offers import Handout
from jobyard_scheduler.store import dependencies, inbox, jobs, journal, mail, tasks
from jobyard_server.audit import audit
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.loading import catch_up
from jobyard_server.database.statements import Writes

_LARGE_BATCH = 100


@dataclass
class Memory:
    """What a scheduler keeps of an app from one turn to the next. All of it can be read again."""

    catalog: Catalog
    board: Board | None = None
    inbox_cursor: inbox.InboxCursor = field(default_factory=inbox.InboxCursor)
    open_offers: dict[str, Offer] = field(default_factory=dict)


class Turn:
    """After the commit, its attributes say what to send."""

    def __init__(
        self, connection: Connection, memory: Memory, changes: Changes, opening: journal.Opening
    ) -> None:
        self._connection = connection
        self._writing: asyncio.Task[None] | None = None
        self.opening = opening
        self.app, self.memory, self.changes = memory.catalog.app, memory, changes
        self.answers: list[tuple[str, Accepted | Refused]] = []
        self.handouts: list[Handout] = []
        """One for each offer to answer."""
        self.args: dict[int, bytes] = {}
        """The arguments of the jobs in the handouts."""
        self.deferred = Agenda()
        self.dependencies_followed = 0
        self.gate_opens_at: datetime | None = None
        self.unfinished = False
        """A step stopped at its bound, so the next turn should follow at once."""

    @classmethod
    async def open(cls, connection: Connection, memory: Memory, enqueues: list[Enqueue]) -> "Turn":
        """The connection must hold the app's lock."""
        catalog = memory.catalog
        new_jobs = sum(len(request.jobs) for request in enqueues)
        opening = await journal.open_turn(
            connection, catalog.app, memory.inbox_cursor, new_jobs, receipt_keys(sent_keys(enqueues))
        )
        stamp = catalog.stamp
        redefined = await catch_up(connection, catalog, opening.stamp)
        board = await journal.current_board(
            connection, catalog.app, memory.board, opening, catalog.settings.fair
        )
        board.tasks_to_review.update(redefined if board is memory.board else catalog.tasks_by_id)
        if catalog.stamp != stamp:
            board.line.reopen()
        memory.board = board
        turn = cls(connection, memory, Changes(catalog, board, opening.now), opening)
        turn.changes.moved_parents.update(opening.unsettled)
        return turn

    async def close(self) -> None:
        changes = self.changes
        await self.write_meanwhile()
        writes = self._take_writes()
        journal.add_closing(writes, changes)
        connection = await self.connection()
        await tasks.write(connection, changes)
        await audit(connection, changes.audit)
        if changes.letters:
            await mail.post(connection, changes)
        await self._write(writes)
        left, unsettled = changes.moved_parents, set(self.opening.unsettled)
        if left or unsettled:
            await dependencies.replace_unsettled(connection, self.app, unsettled - left, left - unsettled)
            self.unfinished = True

    def abandon(self) -> None:
        if self._writing and not self._writing.cancel():
            self._writing.exception()

    async def connection(self) -> Connection:
        """For reading what this turn's unwritten changes cannot affect."""
        if self._writing:
            await self._writing
            self._writing = None
        return self._connection

    async def written(self) -> Connection:
        """For reading jobs as this turn has left them."""
        connection = await self.connection()
        await self._write(self._take_writes())
        return connection

    async def write_meanwhile(self) -> None:
        """Lets PostgreSQL write a large batch while the rules work on. They must leave its jobs alone."""
        if len(self.changes.unwritten) >= _LARGE_BATCH:
            writes = self._take_writes()
            await self.connection()
            self._writing = asyncio.create_task(self._write(writes))
            await asyncio.sleep(0)

    def _take_writes(self) -> Writes:
        writes = Writes()
        self.args.update(jobs.add_writes(writes, self.changes.take_unwritten(), self.changes))
        return writes

    async def _write(self, writes: Writes) -> None:
        self.args.update(await writes.run(self._connection))  # type: ignore[arg-type]

    async def load(self, ids: Collection[int]) -> list[Job]:
        """Each once, in the order given: two copies of a job could each be started."""
        return self.current(await jobs.by_ids(await self.written(), self.app, dict.fromkeys(ids)))

    def current(self, read: list[Job]) -> list[Job]:
        """A leased job is changed only through the board's copy."""
        return [self.changes.board.leased.get(job.id, job) for job in read]

    async def twins_of(self, among: list[Job]) -> dict[TwinKey, int]:
        """The unfinished jobs that have these jobs' unique keys. It also notes their deleted tasks' runs."""
        known = self.changes.catalog.tasks_by_id
        if deleted := {job.task_id for job in among if job.task_id and job.task_id not in known}:
            self.changes.orphaned_runs = await jobs.unfinished_runs(await self.written(), deleted)
        keys = {
            key
            for job in among
            if (key := twin_key(self.changes.catalog, job.type, job.tenant, job.unique_key))
        }
        return await jobs.twins(await self.written(), self.changes.catalog, keys) if keys else {}
