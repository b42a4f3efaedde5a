"""Everything that one turn decides, gathered to be written in a few statements."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from msgspec import Raw, Struct

from jobyard.messages.events import JobEvent, JobEventData
from jobyard.messages.fields import UNFINISHED, State
from jobyard.messages.jobs import Accepted
from jobyard.messages.outbox import PendingEvent
from jobyard.service.audit import Audited
from jobyard.service.catalog import Catalog
from jobyard_scheduler.rules.board import Board, JournalEntry, LatestOffer
from jobyard_scheduler.rules.job import Bucket, Job, Position
from jobyard_scheduler.rules.task_state import TaskState

ReceiptKey = tuple[str, str]
"""The caller and its idempotency key."""


class Payload(Struct, gc=False):
    """The part of a new job's row that no rule reads."""

    uuid: UUID | None
    args: Raw
    parent: int | None
    description: str | None
    content: Any


class AttemptRow(NamedTuple):
    job_id: int
    sequence: int
    attempt: int
    server: str | None
    started_at: datetime | None
    outcome: str
    error: str | None
    traceback: str | None


class LogRow(NamedTuple):
    job_id: int
    position: int
    attempt: int
    at: datetime
    level: str
    logger: str
    message: str


class Changes:
    def __init__(self, catalog: Catalog, board: Board, now: datetime) -> None:
        self.catalog, self.board, self.now = catalog, board, now
        # Written before any read that could miss them.
        self.unwritten: dict[int, Job] = {}
        self.payloads: dict[int, Payload] = {}
        # Written once, at the end.
        self.events: list[PendingEvent[object]] = []
        self.attempts: list[AttemptRow] = []
        self.log_lines: list[LogRow] = []
        self.receipts: dict[ReceiptKey, Accepted] = {}
        self.totals: Counter[tuple[str, str, bool, State]] = Counter()
        self.queue_seconds: defaultdict[str, list[float]] = defaultdict(list)
        self.run_seconds: defaultdict[str, list[float]] = defaultdict(list)
        self.ended: list[int] = []
        self.stops: defaultdict[str, list[int]] = defaultdict(list)
        """For each server, the tokens of attempts that it must stop."""
        self.tasks: dict[int, TaskState | None] = {}
        self.tallies: list[tuple[int, int, int, datetime]] = []
        self.audit: list[Audited] = []
        self.moved_runs: dict[int, Job] = {}
        """Runs whose state has changed, until their tasks have been told."""
        self.served: set[str] = set()
        self.line_changed = False
        self._landed: dict[Bucket, Position] = {}
        self._leases: dict[int, bool] = {}
        self._offers: dict[str, LatestOffer] = {}

    def move(self, job: Job, state: State, reason: str | None, event: JobEvent) -> None:
        """The one place where a job's state changes, so that every change has its event."""
        if job.state == "waiting" and state != "running":
            self.line_changed = True
        job.state, job.reason = state, reason
        job.sequence += 1
        if state in UNFINISHED:
            job.finished_at = None
        else:
            job.finished_at = self.now
            self.totals[job.tenant or "", job.started_by, job.system, state] += 1
            self.ended.append(job.id)
        if job.task_id:
            self.moved_runs[job.id] = job
        data = JobEventData(
            job.id, self.catalog.app, job.type, state, job.attempt, job.sequence,
            reason, job.task, job.tenant, job.queue, job.key, job.labels,
        )  # fmt: skip
        self.events.append(PendingEvent("job", job.type, event, str(job.id), data))
        self.touch(job)

    def touch(self, job: Job) -> None:
        """Notes that the job's row must be written, and keeps the board in step with it."""
        self.unwritten[job.id] = job
        if job.token:
            self.board.hold(job)
            self._leases[job.id] = True
        elif job.id in self.board.leased:
            self.board.release(job.id)
            self._leases[job.id] = False
        if job.in_line:
            bucket, position = job.bucket, job.position
            self.line_changed = True
            self.board.line.land(bucket, position)
            self._landed[bucket] = min(position, self._landed.get(bucket, position))

    def take_unwritten(self) -> list[Job]:
        jobs = list(self.unwritten.values())
        self.unwritten, self.line_changed = {}, False
        return jobs

    def note_offer(self, server_id: str, sequence: int, *, is_open: bool) -> None:
        self._offers[server_id] = self.board.offers[server_id] = LatestOffer(sequence, is_open, self.now)

    def journal_entry(self) -> JournalEntry | None:
        if not (self.events or self._landed or self._leases or self._offers or self.tasks):
            return None
        return JournalEntry(
            landed=list(self._landed.items()),
            leased=[job_id for job_id, leased in self._leases.items() if leased],
            released=[job_id for job_id, leased in self._leases.items() if not leased],
            served=sorted(self.served, key=self.board.line.last_served),
            offers=self._offers,
            tasks=list(self.tasks),
        )
