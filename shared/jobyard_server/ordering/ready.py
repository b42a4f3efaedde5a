"""The ready index: finds the next job for a server at a cost that does not grow with what else waits."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime
from itertools import count
from typing import Generic

from jobyard_server.limits.gates import Gates, Passage
from jobyard_server.limits.kinds import GateKey
from jobyard_server.ordering.parking import Parking
from jobyard_server.ordering.rotation import (
    Bucket,
    BucketKey,
    Entry,
    Group,
    J,
    Line,
    Position,
    Refusers,
    Rotation,
    bucket_key_of,
    position_of,
)
from jobyard_server.ordering.timetable import Timetable

MOST_JOBS_OF_A_BUCKET = 2_000
MOST_JOBS_IN_MEMORY = 30_000
_MOST_KINDS_OF_SERVER = 100


class ReadyIndex(Generic[J]):
    """Each bucket waits in one of three places, so that a claim passes over none twice.

    - `_later`, until its first job is due.
    - `_due`, apart by the kinds of server that have refused it.
    - `_parked`, at a gate that it found closed. When that opens, its buckets come out one after another.
    """

    def __init__(self, now: datetime, *, fair: bool) -> None:
        self._now, self.fair = now, fair
        self.buckets: dict[BucketKey, Bucket[J]] = {}
        self.pollers = self.large = 0
        """How many of the buckets hold jobs that take no slots, and how many jobs that may take several."""
        self._later: list[Entry] = []
        self._due: dict[Refusers, Rotation] = {}
        self._parked = Parking(fair=fair)
        self._openings = Timetable[GateKey]()
        self._refusers: dict[Group, Refusers] = {}
        self._served: dict[str, int] = {}
        self._stamps, self._idle_before = count(1), 0
        self._jobs_in_memory = 0

    def add_bucket(self, key: BucketKey, rest: Position | None) -> Bucket[J]:
        bucket = self.buckets[key] = Bucket(key, rest)
        self.pollers += not key.slots
        self.large += key.slots not in (0, 1)
        if rest:
            heapq.heappush(self._later, bucket.new_entry())
        return bucket

    def add(self, job: J) -> Bucket[J]:
        key, position = bucket_key_of(job), position_of(job)
        bucket = self.buckets.get(key) or self.add_bucket(key, None)
        if bucket.rest and position >= bucket.rest:
            return bucket
        if bucket.jobs and position < position_of(bucket.jobs[-1]):
            insort(bucket.jobs, job, key=position_of)
        else:
            bucket.jobs.append(job)
        if len(bucket.jobs) > MOST_JOBS_OF_A_BUCKET:
            bucket.rest = position_of(bucket.jobs.pop())
        else:
            self._jobs_in_memory += 1
        if not bucket.entry or position < bucket.entry[0]:
            self._leave_gate(bucket)
            heapq.heappush(self._later, bucket.new_entry())
        return bucket

    def remove(self, job: J) -> None:
        jobs = self.buckets[bucket_key_of(job)].jobs
        if jobs and jobs[0].id == job.id:
            jobs.popleft()
        elif jobs and (position := position_of(job)) <= position_of(jobs[-1]):
            del jobs[bisect_left(jobs, position, key=position_of)]
        else:
            return
        self._jobs_in_memory -= 1

    def extend(self, bucket: Bucket[J], jobs: list[J], rest: Position | None) -> None:
        """With all of its jobs that are before `rest`."""
        bucket.jobs += jobs
        bucket.rest = rest
        self._jobs_in_memory += len(jobs)

    def first(self, server: Hashable, takes: Callable[[Group], bool], gates: Gates) -> Bucket[J] | None:
        """The bucket of the next job that this kind of server may start. That job may have yet to be read."""
        while found := min(filter(None, map(Rotation.first, self._open_to(server))), default=None):
            position, _, bucket = found[1]
            if bucket.head != position:
                self._file(bucket)
            elif not takes(bucket.group):
                self._refusers[bucket.group] = self._refusers_of(bucket) | {server}
                self._file(bucket)
            elif gates.exist and not (passage := passage_of(bucket, gates)).room:
                self._park(bucket, passage, gates)
            else:
                return bucket
        return None

    def has_no_rival(self, bucket: Bucket[J], server: Hashable) -> bool:
        """Then its jobs can be taken one after another, without asking again which bucket is first."""
        return not bucket.came_from and all(
            not each or each.has_only(bucket) for each in self._open_to(server)
        )

    def likely_next(self, server: Hashable, bucket: Bucket[J], jobs: int) -> Iterable[Bucket[J]]:
        rotations = [
            *self._open_to(server),
            *(bucket.came_from.rotations.values() if bucket.came_from else ()),
        ]
        return (each for rotation in rotations for each in rotation.likely_next(jobs))

    def note_served(self, bucket: Bucket[J]) -> None:
        if self.fair:
            bucket.served = self._served[bucket.key.tenant] = next(self._stamps)
        if bucket.came_from is not None or not bucket.head:
            self._file(bucket)

    def remember_served(self, tenants: Iterable[str]) -> None:
        """As if each of these in turn had started a job. It must come before any bucket is added."""
        if self.fair:
            self._served.update((tenant, next(self._stamps)) for tenant in tenants)

    def wake(self, now: datetime) -> None:
        """Brings in the buckets whose first job has become due, or whose gate has opened with time."""
        self._now = now
        while self._later and self._later[0][0][0] <= now:
            entry = heapq.heappop(self._later)
            if entry[2].entry is entry:
                self._file(entry[2])
        while keys := self._openings.take_due(now, 1_000):
            self.open(keys)

    def open(self, keys: Iterable[GateKey]) -> None:
        """These gates may have room again."""
        for key in keys:
            if key in self._parked.lines:
                for line in list(self._parked.lines[key].values()):
                    self._let_one_out(line)

    def reset(self, *, fair: bool) -> None:
        """After a change of settings, no refusal and no closed gate is known."""
        self.fair, self._due, self._parked, self._refusers = fair, {}, Parking(fair=fair), {}
        self._openings, self._later = Timetable(), []
        for bucket in list(self.buckets.values()):
            bucket.came_from = None
            if bucket.head:
                self._later.append(bucket.new_entry())
            else:
                self._drop(bucket)
        heapq.heapify(self._later)

    @property
    def may_have_due_jobs(self) -> bool:
        return any(self._due.values())

    def next_due(self) -> datetime | None:
        """When time alone may let a job start."""
        times = [self._later[0][0][0] if self._later else None, self._openings.first()]
        return min(filter(None, times), default=None)

    def trim(self) -> None:
        """Bounds its memory, and the outdated entries in its heaps. Call it between claims."""
        if self._jobs_in_memory > MOST_JOBS_IN_MEMORY:
            for bucket in self.buckets.values():
                if bucket.jobs:
                    bucket.rest = bucket.head
                    bucket.jobs.clear()
            self._jobs_in_memory = 0
        if len(self._later) > 2 * len(self.buckets) + 1_000 or len(self._due) > _MOST_KINDS_OF_SERVER:
            self.reset(fair=self.fair)

    def forget_idle_tenants(self) -> None:
        """Those that have no ready job, and have not been served since the last call."""
        # A bucket whose jobs were canceled stays until its time comes or its gate opens, which may be never.
        if 2 * sum(not bucket.head for bucket in self.buckets.values()) > len(self.buckets):
            self.reset(fair=self.fair)
        idle = {tenant for tenant, stamp in self._served.items() if stamp < self._idle_before}
        for tenant in idle - {key.tenant for key in self.buckets} if idle else ():
            del self._served[tenant]
        self._idle_before = next(self._stamps)

    def _open_to(self, server: Hashable) -> list[Rotation]:
        return [rotation for refusers, rotation in self._due.items() if server not in refusers]

    def _refusers_of(self, bucket: Bucket[J]) -> Refusers:
        return self._refusers.get(bucket.group, frozenset())

    def _file(self, bucket: Bucket[J]) -> None:
        self._leave_gate(bucket)
        if not (head := bucket.head):
            self._drop(bucket)
        elif head[0] > self._now:
            heapq.heappush(self._later, bucket.new_entry())
        else:
            self._add_due(bucket)

    def _add_due(self, bucket: Bucket[J]) -> None:
        if (refusers := self._refusers_of(bucket)) not in self._due:
            self._due[refusers] = Rotation(self._served, fair=self.fair)
        self._due[refusers].add(bucket)

    def _drop(self, bucket: Bucket[J]) -> None:
        bucket.entry = None
        self.pollers -= not bucket.key.slots
        self.large -= bucket.key.slots not in (0, 1)
        del self.buckets[bucket.key]

    def _park(self, bucket: Bucket[J], passage: Passage, gates: Gates) -> None:
        assert passage.key
        line = self._parked.add(bucket, self._refusers_of(bucket), passage.key, gates.of(*_at_gates(bucket)))
        if bucket.came_from is line:
            bucket.came_from, line.has_one_out = None, False
        self._leave_gate(bucket)
        self._openings.set(passage.key, passage.until)

    def _leave_gate(self, bucket: Bucket[J]) -> None:
        if line := bucket.came_from:
            bucket.came_from, line.has_one_out = None, False
            self._let_one_out(line)

    def _let_one_out(self, line: Line) -> None:
        while not line.has_one_out and (found := self._parked.first(line)):
            rotation, bucket = found
            head = bucket.head
            # One that more servers refuse than the others might never be taken, and so keep them all waiting.
            if not head or head[0] > self._now or self._refusers_of(bucket) != line.refusers:
                self._file(bucket)
            elif bucket.entry and head != bucket.entry[0]:
                rotation.add(bucket)
            else:
                bucket.came_from, line.has_one_out = line, True
                self._add_due(bucket)


def passage_of(bucket: Bucket[J], gates: Gates) -> Passage:
    return gates.passage(*_at_gates(bucket))


def _at_gates(bucket: Bucket[J]) -> tuple[str, str, str, str]:
    return bucket.key.type, bucket.key.queue, bucket.key.tenant, bucket.key.gate_keys
