"""Everything that one turn decides, gathered to be written in a few statements."""

from collections import Counter, defaultdict
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple
from uuid import UUID

from msgspec import Raw, Struct

from jobyard.messages.events import JobEvent, JobEventData
from jobyard.messages.fields import UNFINISHED, State
from jobyard.messages.jobs import Accepted
from jobyard.messages.outbox import PendingEvent
from jobyard.messages.settings import SYSTEM
from jobyard.tracing import current_tracer
from jobyard_scheduler.rules.board import Board, JournalEntry, LatestOffer
from jobyard_scheduler.rules.failures import FAILURE_EVENTS, Failure, failure_of
from jobyard_scheduler.rules.figures import Figures
from jobyard_scheduler.rules.job import Bucket, Job, Lane, Position
from jobyard_scheduler.rules.letters import Letter
from jobyard_scheduler.rules.task_state import TaskState
from jobyard_server.audited import Audited
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.gates import Start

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


class DependencyRow(NamedTuple):
    job_id: int
    parent_id: int
    standing: str
    always: bool


class Stir(NamedTuple):
    """What is known of a lane that must be looked at: no job is before `position`, and one started then."""

    position: int = 0
    started_at: datetime | None = None


class Entered(NamedTuple):
    """Jobs that are in a bucket, though the table does not say so yet."""

    jobs: list[Job]
    are_all: bool


class Unwritten(NamedTuple):
    jobs: list[Job]
    only_placed: set[int]
    """Those of which nothing has changed but their place."""
    dependencies: list[DependencyRow]


class Changes:
    def __init__(self, catalog: Catalog, board: Board, now: datetime) -> None:
        self.catalog, self.board, self.now = catalog, board, now
        self.tracer = None if catalog.app == SYSTEM else current_tracer()
        # Written before any read that could miss them.
        self.unwritten: dict[int, Job] = {}
        self.only_placed: set[int] = set()
        self.entered: dict[Bucket, Entered] = {}
        self.payloads: dict[int, Payload] = {}
        self.dependencies: list[DependencyRow] = []
        # Followed up within the turn.
        self.stirred: dict[Lane, Stir] = {}
        self.moved_parents: set[int] = set()
        self.moved_runs: dict[int, Job] = {}
        self.unwanted_runs: list[int] = []
        """Of tasks that have just been disabled, retired or deleted."""
        self.retried: list[int] = []
        self.former_places: Counter[int] = Counter()
        """By these, jobs that are retried together take their new places in their lanes."""
        # Written once, at the end.
        self.events: list[PendingEvent[object]] = []
        self.attempts: list[AttemptRow] = []
        self.failures: dict[int, Failure] = {}
        """By job, so that one which is lost and therefore fails counts once."""
        self.releases: dict[str | None, str] = {}
        """That of each server which has been heard in this turn."""
        self.log_lines: list[LogRow] = []
        self.receipts: dict[ReceiptKey, Accepted] = {}
        self.figures = Figures()
        self.ended: list[int] = []
        self.stops: defaultdict[str, list[int]] = defaultdict(list)
        """For each server, the tokens of attempts that it must stop."""
        self.tasks: dict[int, TaskState | None] = {}
        self.orphaned_runs: dict[int, int] = {}
        """The unfinished run of each deleted task that a retry has asked about."""
        self.tallies: list[tuple[int, int, int, datetime]] = []
        self.audit: list[Audited] = []
        self.letters: list[Letter] = []
        self.starts: Counter[tuple[str, str]] = Counter()
        """By shared limit and tenant."""
        self.served: set[str] = set()
        self.must_write_before_claim = False
        """The line has changed in some other way than by `entered` or a claim."""
        self._outdates_read_ahead = False
        self._lane_positions = count(((board.mark[0] if board.mark else 0) + 1) << 20)
        self._landed: dict[Bucket, Position] = {}
        self._leases: dict[int, bool] = {}
        self._offers: dict[str, LatestOffer] = {}

    def move(self, job: Job, state: State, reason: str | None, event: JobEvent) -> None:
        """The one place where a job's state changes, so that every change has its event."""
        if state != "running" and job.state == "waiting" and not self._is_new(job):
            self.must_write_before_claim = True
        if job.awaited and (job.state in UNFINISHED) != (state in UNFINISHED):
            self.moved_parents.add(job.id)
        if state != "running":
            job.claiming = None
        job.state, job.reason = state, reason
        job.sequence += 1
        if state in UNFINISHED:
            job.finished_at = None
        else:
            job.finished_at = self.now
            self.figures.note_end(job)
            self.ended.append(job.id)
        if event in FAILURE_EVENTS:
            self.failures[job.id] = failure_of(job, self.releases, self.catalog)
        if job.task_id:
            self.moved_runs[job.id] = job
        data = JobEventData(
            job.id, self.catalog.app, job.type, state, job.attempt, job.sequence,
            reason, job.task, job.tenant, job.queue, job.key, job.labels, job.system,
        )  # fmt: skip
        self.events.append(PendingEvent("job", job.type, event, str(job.id), data, job.traceparent))
        self.touch(job)

    def touch(self, job: Job) -> None:
        """Notes that the job's row must be written, and keeps the board in step with it."""
        is_new = self._is_new(job)
        if self.only_placed:
            self.only_placed.discard(job.id)
        self.unwritten[job.id] = job
        if job.token:
            self.board.hold(job)
            self._leases[job.id] = True
        elif job.id in self.board.leased:
            self.board.release(job.id)
            self._leases[job.id] = False
        if job.in_line:
            self._land(job, is_entering=is_new)

    def place(self, job: Job, due_at: datetime | None, reason: str | None) -> None:
        """Gives a waiting job another place."""
        was_held, job.due_at, job.reason = job.due_at is None, due_at, reason
        if job.id in self.unwritten or job.token:
            self.must_write_before_claim = True
            self.touch(job)
            return
        self.unwritten[job.id] = job
        self.only_placed.add(job.id)
        self.must_write_before_claim |= not was_held
        if due_at:
            self._land(job, is_entering=was_held)

    def _is_new(self, job: Job) -> bool:
        return not job.stored_state and job.id not in self.unwritten

    def _land(self, job: Job, *, is_entering: bool) -> None:
        """A job that has only entered the line can be claimed before that is written."""
        bucket, position = job.bucket, job.position
        if not is_entering:
            self.must_write_before_claim = True
        elif (entered := self.entered.get(bucket)) is not None:
            entered.jobs.append(job)
        else:
            self.entered[bucket] = Entered([job], are_all=bucket not in self.board.line.heads)
        if (lowest := self._landed.get(bucket)) is None or position < lowest:
            self._landed[bucket] = position
        self.board.line.land(bucket, position)
        self.board.read_ahead.note_landing(bucket, position)

    def take_unwritten(self) -> Unwritten:
        taken = Unwritten(list(self.unwritten.values()), self.only_placed, self.dependencies)
        if self.must_write_before_claim:
            self.board.read_ahead.drop()
            self._outdates_read_ahead, self.must_write_before_claim = True, False
        self.unwritten, self.only_placed, self.dependencies = {}, set(), []
        self.entered.clear()
        return taken

    def next_lane_position(self) -> int:
        """Made of the turn's serial, so it is above all earlier ones."""
        return next(self._lane_positions)

    def stir(self, lane: Lane, position: int | None = None, started_at: datetime | None = None) -> None:
        known = self.stirred.get(lane, Stir())
        self.stirred[lane] = Stir(known.position or position or 0, started_at or known.started_at)

    def count_start(self, job: Job) -> None:
        if limit := self.catalog.types[job.type].settings.limit:
            self.starts[limit, job.tenant or ""] += 1
            self.board.starts.add(Start(limit, job.tenant or "", self.now, 1))

    def note_offer(self, server_id: str, sequence: int, free: int = 0, *, is_open: bool) -> None:
        self._offers[server_id] = self.board.offers[server_id] = LatestOffer(
            sequence, is_open, self.now, free
        )

    @property
    def may_have_freed_work(self) -> bool:
        return bool(self.board.line.heads and (self.events or self._landed))

    def journal_entry(self) -> JournalEntry | None:
        if not any(
            (self.events, self._landed, self._outdates_read_ahead, self._leases, self._offers, self.tasks)
        ):
            return None
        return JournalEntry(
            landed=list(self._landed.items()),
            leased=[job_id for job_id, leased in self._leases.items() if leased],
            released=[job_id for job_id, leased in self._leases.items() if not leased],
            served=sorted(self.served, key=self.board.line.last_served),
            offers=self._offers,
            tasks=list(self.tasks),
            starts=[Start(*key, self.now, jobs) for key, jobs in self.starts.items()],
        )
