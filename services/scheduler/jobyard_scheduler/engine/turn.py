"""One turn: it reads what it needs, decides in memory, and then writes all of that in one statement.

So its reads never show its own changes. Whoever reads a table must lay the turn's changes over the rows.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from asyncpg import Connection
from msgspec import Raw

from jobyard.errors import Refused
from jobyard.messages.jobs import Accepted
from jobyard.messages.leases import Server
from jobyard.messages.outbox import PendingEvent
from jobyard.messages.settings import SYSTEM
from jobyard.tracing import current_tracer
from jobyard_scheduler.dependencies.rules import Dependency
from jobyard_scheduler.engine.figures import Figures
from jobyard_scheduler.engine.pending import Pending, StoredWork
from jobyard_scheduler.engine.state import AppState
from jobyard_scheduler.flows.changes import FlowChanges
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.job import Job, Lane, Payload, UniqueKey
from jobyard_scheduler.jobs.keys import SentKey
from jobyard_scheduler.jobs.outcomes import LogRow
from jobyard_scheduler.jobs.phases import EndedAttempt
from jobyard_scheduler.mail.emails import Email
from jobyard_scheduler.tasks.state import TaskState
from jobyard_server.audited import Audited
from jobyard_server.limits.kinds import GateKey
from jobyard_server.ordering.rotation import BucketKey
from jobyard_server.receipts import ReceiptKey


class Superseded(Exception):
    """The turn was decided on an app state that no longer counts. Nothing of it is stored."""


class Committing(NamedTuple):
    """What the turn before has changed. The tables may or may not show that yet."""

    jobs: dict[int, Job]
    became_ready: dict[BucketKey, dict[int, Job]]
    receipts: Collection[ReceiptKey]
    done: Awaitable[bool]
    """Whether it has committed."""


@dataclass
class LaneChanges:
    jobs: set[int] = field(default_factory=set)
    """Those that the turn has changed, and that are or were in the lane."""
    unchanged_from: int = 0
    """No other job of the lane is before this position."""
    last_start_at: datetime | None = None
    rate_limit: tuple[int | None] | None = None
    """Its own, if the turn has set or cleared that."""


class Turn:
    def __init__(
        self, connection: Connection, state: AppState, work: Pending, earlier: Committing | None = None
    ) -> None:
        self.state, self.work, self.earlier, self.catalog = state, work, earlier, state.catalog
        self.app, self.now = state.catalog.app, state.gates.now
        self.tracer = None if self.app == SYSTEM else current_tracer()
        self.early_connection = connection
        """For reads that allow for the turn before, and so need not wait for its commit."""
        self.new_ids: list[int] = []
        self.sent_keys: list[list[SentKey]] = []
        """Those of each enqueue."""
        self.has_repeats = False
        """Whether any of its enqueues' keys has a receipt."""

        # To write.
        self.jobs: dict[int, Job] = {}
        self.stored: dict[int, Job | None] = {}
        """Each job that it has changed, as it is now and as its row has it."""
        self.payloads: dict[int, Payload] = {}
        self.results: dict[int, Raw] = {}
        self.args: dict[int, bytes] = {}
        """Arguments that have been corrected. The commit adds those of the jobs that get a lease."""
        self.reserving_servers: dict[str, None] = {}
        """Those whose reserved jobs have changed."""
        self.newly_reserved: list[int] = []
        self.attempts: list[tuple[Job, EndedAttempt]] = []
        self.log_lines: list[LogRow] = []
        self.events: list[PendingEvent[object]] = []
        self.figures = Figures()
        self.starts: Counter[tuple[str, str, str, datetime]] = Counter()
        """By shared limit, tenant, key and time."""
        self.back_offs: dict[GateKey, None] = {}
        self.lanes: defaultdict[Lane, LaneChanges] = defaultdict(LaneChanges)
        self.dependencies: defaultdict[int, dict[int, Dependency]] = defaultdict(dict)
        """By the job that is depended on, and then by its dependent."""
        self.flows = FlowChanges()
        self.was_left_over = {topic: set(ids) for topic, ids in state.left_over.items()}
        self.tasks: dict[int, TaskState | None] = {}
        self.tallies: list[tuple[int, int, int, datetime]] = []
        self.admitted: list[int] = []
        self.receipts: dict[ReceiptKey, Accepted] = {}
        self.audit: list[Audited] = []
        self.emails: list[Email] = []

        # For its own later steps.
        self.dirty_lanes: dict[Lane, None] = {}
        self.dirty_runs: dict[int, bool] = {}
        """Runs that have started or ended, and whether each has asked for the next at once."""
        self.unwanted_runs: list[int] = []
        self.rejoined: list[int] = []
        self.former_positions: Counter[int] = Counter()
        """By these, jobs that are retried together rejoin their lanes in their original order."""
        self.holders: defaultdict[UniqueKey, dict[int, bool]] = defaultdict(dict)
        """The jobs with each key that the turn has read or changed, and whether each is unfinished."""
        self._holders_read: set[UniqueKey] = set()
        self.became_ready: defaultdict[BucketKey, dict[int, Job]] = defaultdict(dict)
        self.taken_back: dict[int, PendingEvent[object] | None] = {}
        """The event of each job whose lease was taken back, while that is its latest."""
        self.dependencies_followed = 0

        # To send after the commit.
        self.answers: list[tuple[str, Accepted | Refused]] = []
        self.assignments: dict[str, tuple[int, Server, list[Job]]] = {}
        """For each server: the number of the offer that is answered, the server, and the jobs for it."""
        self.stops: defaultdict[str, list[int]] = defaultdict(list)
        self.ended: list[int] = []
        self.deferred = Pending()
        self.is_unfinished = False
        """A step has stopped at its bound, so the next turn should follow at once."""

    async def connection(self) -> Connection:
        """The tables then show all earlier turns."""
        if self.earlier and not await asyncio.shield(self.earlier.done):
            raise Superseded
        return self.early_connection

    def changed(self, job_id: int) -> Job | None:
        """The job, if its row may be out of date."""
        return self.jobs.get(job_id) or (self.earlier.jobs.get(job_id) if self.earlier else None)

    async def load(self, ids: Iterable[int]) -> list[Job]:
        """Those of the app's jobs that exist, each once, in the order given."""
        found = {each: self.changed(each) or self.state.leased.get(each) for each in ids}
        unread = [each for each, job in found.items() if not job]
        found.update((job.id, job) for job in await rows.by_ids(self.early_connection, self.app, unread))
        return [job for job in found.values() if job]

    async def load_holders(self, keys: Iterable[UniqueKey | None]) -> None:
        if unread := {key for key in keys if key} - self._holders_read:
            self._holders_read |= unread
            for key, job_id in await rows.holders(await self.connection(), self.catalog, unread):
                self.holders[key].setdefault(job_id, True)

    def holders_of(self, key: UniqueKey | None) -> list[int]:
        """The unfinished jobs that have this key, which must have been loaded."""
        return [job_id for job_id, is_unfinished in self.holders[key].items() if is_unfinished] if key else []

    def may_do(self, work: StoredWork) -> bool:
        """Asked before any stored work is done, so that one piece which breaks a turn can be found."""
        if self.work.only is not None and work not in self.work.only:
            self.is_unfinished = True
            return False
        self.work.stored_work.append(work)
        return True

    def next_lane_position(self) -> int:
        position, self.state.lane_positions = self.state.lane_positions[0], self.state.lane_positions[1:]
        return position
