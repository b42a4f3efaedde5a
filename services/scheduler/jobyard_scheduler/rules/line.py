"""Which buckets have jobs, and in what order they are served."""

import heapq
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import count

from jobyard_scheduler.rules.job import Bucket, Group, Position
from jobyard_server.gates import Passage

_REMEMBERED_TENANTS = 100_000

Rank = tuple[int, int, Position]
"""Lowest first: priority, when the tenant was last served, position."""

Gate = Callable[[Bucket], Passage]

_Entry = tuple[int, Position, str]
"""A due bucket within its group: when its tenant was last served, its head, and its tenant."""


class Line:
    """For each bucket, a position that none of its jobs is ahead of.

    A head may be too early, which costs one look at the table and is then corrected. It is never too late.
    Reading from the head, not from the start of the index, also skips the dead rows that an old snapshot
    keeps in place.
    """

    def __init__(self, *, fair: bool) -> None:
        self.fair = fair
        self.heads: dict[Bucket, Position] = {}
        self._served: dict[str, int] = {}
        """When each tenant was last served, as a stamp that rises. The oldest come first."""
        self._stamps = count(1)
        # A bucket waits in one of these heaps. An entry may rank it too high, and is put right when it
        # comes to the top. `_entries` tells a bucket's current entry from those that it replaced.
        self._due: dict[Group, list[_Entry]] = {}
        self._later: list[tuple[Position, Bucket]] = []
        self._entries: dict[Bucket, object] = {}

    def land(self, bucket: Bucket, position: Position) -> None:
        """A job has taken this place."""
        head = self.heads.get(bucket)
        if head is None or position < head:
            self.heads[bucket] = position
            self._put_off(bucket, position)

    def advance(self, bucket: Bucket, head: Position | None) -> None:
        """The bucket has nothing before `head`, or nothing at all."""
        if head:
            self.heads[bucket] = head
        else:
            del self.heads[bucket], self._entries[bucket]

    def reopen(self) -> None:
        """After the gates have changed, brings back the buckets that were set aside until one would open."""
        for entry in list(self._later):
            if self._entries.get(entry[1]) is entry and entry[0] != self.heads[entry[1]]:
                self._put_off(entry[1], self.heads[entry[1]])

    def serve(self, tenant: str) -> None:
        if self.fair:
            self._served.pop(tenant, None)
            self._served[tenant] = next(self._stamps)
            if len(self._served) > 2 * _REMEMBERED_TENANTS:
                self._served = dict(list(self._served.items())[-_REMEMBERED_TENANTS:])

    def last_served(self, tenant: str) -> int:
        return self._served.get(tenant, 0)

    def rank(self, bucket: Bucket) -> Rank:
        return bucket.group.priority, self._served.get(bucket.tenant, 0), self.heads[bucket]

    def due_groups(self, now: datetime) -> list[Group]:
        """Some may turn out to be empty, once a claim looks."""
        self._wake(now)
        if not self.heads:
            self._due.clear()
        return list(self._due)

    def next_due(self, now: datetime) -> datetime | None:
        """When a job that is not due yet may become so."""
        self._wake(now)
        return self._later[0][0][0] if self._later else None

    def front(self, now: datetime, most: int, takes: Callable[[Group], bool], gate: Gate) -> list[Bucket]:
        """Due buckets, best first, among which the next `most` jobs are if the heads are exact."""
        self._wake(now)
        found = [
            bucket
            for group in list(self._due)
            if takes(group)
            for bucket in self._best(group, now, most, gate)
        ]
        return sorted(found, key=self.rank)

    def _best(self, group: Group, now: datetime, most: int, gate: Gate) -> Iterable[Bucket]:
        heap = self._due[group]
        seen: list[_Entry] = []
        found: list[Bucket] = []
        while heap and len(found) < most:
            entry = heapq.heappop(heap)
            bucket = Bucket(group, entry[2])
            if self._entries.get(bucket) is not entry:
                continue
            head = self.heads[bucket]
            if head[0] > now:
                self._put_off(bucket, head)
            elif entry[:2] != (self.last_served(bucket.tenant), head):
                self._make_due(bucket)
            elif not (passage := gate(bucket)).room and passage.until:
                # Set aside, so that any number of tenants at their limit cost a claim nothing.
                self._put_off(bucket, (passage.until, 0))
            else:
                seen.append(entry)
                if passage.room:
                    found.append(bucket)
        for entry in seen:
            heapq.heappush(heap, entry)
        if not heap:
            del self._due[group]
        return found

    def _wake(self, now: datetime) -> None:
        """Moves the buckets whose time has come from `_later` to `_due`."""
        while self._later and self._later[0][0][0] <= now:
            entry = heapq.heappop(self._later)
            if self._entries.get(entry[1]) is entry:
                self._make_due(entry[1])

    def _put_off(self, bucket: Bucket, head: Position) -> None:
        self._entries[bucket] = entry = (head, bucket)
        heapq.heappush(self._later, entry)
        if len(self._later) > 2 * len(self.heads) + 100:
            self._later = sorted(entry for entry in self._later if self._entries.get(entry[1]) is entry)

    def _make_due(self, bucket: Bucket) -> None:
        self._entries[bucket] = entry = (self.last_served(bucket.tenant), self.heads[bucket], bucket.tenant)
        heapq.heappush(self._due.setdefault(bucket.group, []), entry)
