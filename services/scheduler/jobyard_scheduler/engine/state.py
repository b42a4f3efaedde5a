"""What the owner of an app keeps in memory from one turn to the next."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from random import Random
from typing import NamedTuple

from jobyard.messages.leases import Offer
from jobyard_scheduler.engine.pending import Request
from jobyard_scheduler.flows.changes import FlowWork
from jobyard_scheduler.jobs.inbox import InboxCursor
from jobyard_scheduler.jobs.job import Job, Lane
from jobyard_scheduler.jobs.phases import Leased, Reserved
from jobyard_scheduler.limits.waiting import WaitingCounts
from jobyard_scheduler.tasks.state import TaskState
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.limits.gates import Gates
from jobyard_server.ordering.ready import ReadyIndex
from jobyard_server.ordering.timetable import Timetable


class LatestOffer(NamedTuple):
    sequence: int
    at: datetime


@dataclass
class AppState:
    """A turn changes this before it commits, so after a failure it is loaded anew from the tables."""

    catalog: Catalog
    epoch: int
    gates: Gates
    ready: ReadyIndex[Job]
    random: Random = field(default_factory=Random)
    leased: dict[int, Job] = field(default_factory=dict)
    by_server: defaultdict[str, dict[int, Job]] = field(default_factory=lambda: defaultdict(dict))
    """Both hold the jobs that have a lease."""
    reservation_rows: dict[str, datetime] = field(default_factory=dict)
    """The key of each server's row of reserved jobs, if it has one."""
    tasks: dict[int, TaskState] = field(default_factory=dict)
    alarms: Timetable[int] = field(default_factory=Timetable)
    """When each task needs a look."""
    unsettled: set[int] = field(default_factory=set)
    """Jobs that have more dependents to tell of their new state than one turn could."""
    flows: FlowWork = field(default_factory=FlowWork)
    waiting: WaitingCounts = field(default_factory=WaitingCounts)
    inbox: InboxCursor = field(default_factory=InboxCursor)
    lane_positions: range = range(0)
    """Those that it may give out, which are above all earlier ones."""

    # Work that is spread over several turns, and begins again with each owner.
    tasks_to_review: set[int] = field(default_factory=set)
    queue_rates: dict[str, int | None] = field(default_factory=dict)
    lanes_to_review: dict[str, Lane] = field(default_factory=dict)
    """For each queue whose rate limit has changed, the lane from which to go on."""

    # What servers say again within a second.
    latest_offers: dict[str, LatestOffer] = field(default_factory=dict)
    open_offers: dict[str, Request[Offer]] = field(default_factory=dict)
    """Those that have got no jobs yet, oldest first."""
    left_to_others: tuple[int, datetime] | None = None
    """A large job that a server did not claim because another has the slots, and since when."""
    tidied_at: datetime | None = None

    @property
    def left_over(self) -> dict[str, set[int]]:
        """The jobs that need more turns, by the topic that they have in the table `unsettled`."""
        flows = self.flows
        return {"dependents": self.unsettled, "children": flows.to_advance, "flows": flows.moved_children}

    def attempt(self, job_id: int, token: int) -> Job | None:
        """The job, unless the token is outdated."""
        job = self.leased.get(job_id)
        return job if job and job.phase.lease and job.phase.lease.token == token else None

    def hold(self, job: Job, server_id: str) -> None:
        self.leased[job.id] = self.by_server[server_id][job.id] = job
        if self.gates.exist:
            self._count(job, 1)

    def release(self, job: Job, server_id: str) -> None:
        del self.leased[job.id], self.by_server[server_id][job.id]
        if not self.by_server[server_id]:
            del self.by_server[server_id]
        if self.gates.exist:
            self._count(job, -1)

    def reset_gates(self) -> None:
        self.gates.reset()
        self.ready.reset(fair=self.catalog.settings.fair)
        for job in self.leased.values() if self.gates.exist else ():
            self._count(job, 1)

    def _count(self, job: Job, change: int) -> None:
        has_begun = not isinstance(job.phase, Leased | Reserved)
        keys = self.gates.add_running(self.gates.of(*job.at_gates), change, has_begun=has_begun)
        if change < 0:
            self.ready.open(keys)
