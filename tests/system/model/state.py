"""What the model knows. All of it follows from what the test asked for, and what its servers were given."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

from tests.system.model import mill


@dataclass(eq=False)
class Job:
    id: int
    type: str
    tenant: str | None
    queue: str | None
    key: str | None
    parents: list["Job"] = field(repr=False)
    always: bool
    """If so, a parent that has ended once is no longer among `parents`."""
    attempts: int
    on_lost: str
    due_tomorrow: bool

    state: str = "waiting"
    joined: int = 0
    failures: int = 0
    losses: int = 0
    paused: bool = False
    blocking: bool = False
    unknown: bool = False
    stopping: bool = False
    skipped_for_parent: bool = False
    keeps_place: bool = False
    """It was skipped for a parent, and is still in its lane."""
    awaits_completion: bool = False
    """It holds its place as a skipped job until its parents have completed."""
    snoozed_until: float = 0
    token: int | None = None
    """That of the attempt whose outcome still counts."""

    @property
    def lane(self):
        is_own = self.queue and mill.QUEUES[self.queue].get("per_tenant")
        return self.queue and (self.queue, self.tenant if is_own else None, self.key)

    @property
    def is_finished(self):
        return self.state not in ("waiting", "running")

    @property
    def is_at_work(self):
        """A deleted job's handler runs on."""
        return self.token is not None and not self.unknown


@dataclass(frozen=True)
class Start:
    """It happened at some moment between the offer and its answer."""

    job: Job
    earliest: float
    latest: float


class Model:
    def __init__(self):
        self.jobs = {}
        self.lanes = defaultdict(list)
        self.joins = count()
        self.settings = deepcopy({"types": mill.TYPES, "queues": mill.QUEUES, "limits": mill.LIMITS})
        self.lane_rates = {}
        self.pauses = set()
        """Pairs like ("types", "export")."""
        self.starts = defaultdict(list)
        """For each limit and queue, those since its rate last changed."""

    def setting(self, kind, name, field):
        return self.settings[kind][name].get(field)

    def blocks(self, queue, ending):
        on_timeout = self.setting("queues", queue, "block_on_timeout")
        if ending == "timed_out" and on_timeout is not None:
            return on_timeout
        return ending in ("failed", "timed_out") and bool(self.setting("queues", queue, "block_on_failure"))

    def lane_rate(self, job):
        return self.lane_rates.get(job.lane, self.setting("queues", job.queue, "rate_limit"))

    def dependents(self, job):
        return [other for other in self.jobs.values() if job in other.parents]
