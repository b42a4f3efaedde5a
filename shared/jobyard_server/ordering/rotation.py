"""Buckets of ready jobs, and the order in which they are served."""

import heapq
from collections import deque
from collections.abc import Hashable, Iterator
from datetime import datetime
from functools import lru_cache
from itertools import count
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from jobyard_server.limits.kinds import GateKey

_serials = count()

Position = tuple[datetime, int]
"""Orders ready jobs: when a job is due, then its id."""


class ReadyJob(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def type(self) -> str: ...
    @property
    def queue(self) -> str | None: ...
    @property
    def slots(self) -> int: ...
    @property
    def priority(self) -> int: ...
    @property
    def newest_only(self) -> bool: ...
    @property
    def tenant(self) -> str | None: ...
    @property
    def gate_keys(self) -> str | None: ...
    @property
    def phase(self) -> Any:
        """It has a `due_at`."""


J = TypeVar("J", bound=ReadyJob)


class Group(NamedTuple):
    """What decides whether a server may take a job."""

    type: str
    slots: int
    newest_only: bool


Refusers = frozenset[Hashable]
"""The kinds of server that are known not to take a group's jobs."""


class BucketKey(NamedTuple):
    """The columns of the index `live_jobs_line`. What a job does not have is empty text."""

    type: str
    queue: str
    slots: int
    priority: int
    newest_only: bool
    tenant: str
    gate_keys: str


# Finding one again takes a fifth of the time of making it.
_bucket_key = lru_cache(10_000)(BucketKey)


def bucket_key_of(job: ReadyJob) -> BucketKey:
    return _bucket_key(
        job.type,
        job.queue or "",
        job.slots,
        job.priority,
        job.newest_only,
        job.tenant or "",
        job.gate_keys or "",
    )


def position_of(job: ReadyJob) -> Position:
    return job.phase.due_at, job.id


class Bucket(Generic[J]):
    """Ready jobs that start strictly in order of position. Only its first few are in memory."""

    __slots__ = ("came_from", "entry", "group", "jobs", "key", "rest", "served")

    def __init__(self, key: BucketKey, rest: Position | None) -> None:
        self.key, self.group = key, Group(key.type, key.slots, key.newest_only)
        self.jobs: deque[J] = deque()
        self.rest = rest
        """None of its other jobs is before this position. None if it has no others."""
        self.entry: Entry | None = None
        """Its entry in the one heap that it waits in. Any other entry for it is outdated."""
        self.served = 0
        self.came_from: Line | None = None
        """The buckets that wait at a gate, of which it has been let out first."""

    @property
    def head(self) -> Position | None:
        return position_of(self.jobs[0]) if self.jobs else self.rest

    def new_entry(self) -> "Entry":
        assert self.head
        self.entry = self.head, next(_serials), self
        return self.entry


Entry = tuple[Position, int, Bucket[Any]]
Rank = tuple[int, int, Position, str]
"""Lowest first: a priority, when the tenant was last served, its first job's position, and the tenant."""


class Rotation:
    """Buckets by priority, then by the tenant served longest ago, then by position.

    Each tenant has a heap of its own at each priority, so serving it moves one entry, however many types it
    has. An entry may rank too high, and is put right when it comes to the top.
    """

    def __init__(self, served: dict[str, int], *, fair: bool) -> None:
        self.served, self._fair = served, fair
        self._heaps: dict[tuple[int, str], list[Entry]] = {}
        self._ranks: dict[tuple[int, str], Rank] = {}
        self._top: list[Rank] = []

    def __len__(self) -> int:
        """How many tenants it may have buckets of, counting each priority."""
        return len(self._heaps)

    def add(self, bucket: Bucket[Any]) -> None:
        party, entry = (bucket.key.priority, bucket.key.tenant if self._fair else ""), bucket.new_entry()
        heapq.heappush(self._heaps.setdefault(party, []), entry)
        if party not in self._ranks or entry[0] < self._ranks[party][2]:
            heapq.heappush(self._top, self._rank(party, entry[0]))

    def first(self) -> tuple[Rank, Entry] | None:
        while self._top:
            priority, served, position, tenant = rank = self._top[0]
            if self._ranks.get(party := (priority, tenant)) is not rank:
                heapq.heappop(self._top)
                continue
            heap = self._heaps[party]
            while heap and heap[0][2].entry is not heap[0]:
                heapq.heappop(heap)
            if not heap:
                del self._heaps[party], self._ranks[party]
            elif served == self.served.get(tenant, 0) and position == heap[0][0]:
                return rank, heap[0]
            else:
                heapq.heapreplace(self._top, self._rank(party, heap[0][0]))
        return None

    def has_only(self, bucket: Bucket[Any]) -> bool:
        return len(self._heaps) == 1 and next(iter(self._heaps.values())) == [bucket.entry]

    def likely_next(self, jobs: int) -> Iterator[Bucket[Any]]:
        """The buckets that so many jobs will probably come from."""
        first: list[Rank] = _lowest(self._top, jobs)
        ranks = [rank for rank in first if self._ranks.get((rank[0], rank[3])) is rank]
        for priority, _, _, tenant in ranks:
            for entry in _lowest(self._heaps[priority, tenant], jobs // len(ranks)):
                if entry[2].entry is entry:
                    yield entry[2]

    def _rank(self, party: tuple[int, str], position: Position) -> Rank:
        rank = self._ranks[party] = party[0], self.served.get(party[1], 0), position, party[1]
        return rank


class Line:
    """The buckets that wait at one gate, and that the same kinds of server refuse."""

    __slots__ = ("has_one_out", "key", "refusers", "rotations")

    def __init__(self, key: GateKey, refusers: Refusers) -> None:
        self.key, self.refusers, self.has_one_out = key, refusers, False
        self.rotations: dict[Hashable, Rotation] = {}


def _lowest(heap: list[Any], most: int) -> list[Any]:
    """A heap's lowest entries. The time that it takes does not grow with the number of others."""
    if len(heap) <= most:
        return sorted(heap)
    lowest = [heapq.heappop(heap) for _ in range(most)]
    for entry in lowest:
        heapq.heappush(heap, entry)
    return lowest
