"""Takes jobs from the line in order: by priority, then the tenant served longest ago, then position."""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from operator import attrgetter

from jobyard_scheduler.rules.job import Bucket, Job, Position
from jobyard_scheduler.rules.line import Line, Rank

_Party = tuple[int, str]
"""Buckets that take their turn as one: a priority and a tenant."""


class Claim:
    """For one turn. `read` holds the jobs from the fronts of buckets that have yet to be started."""

    def __init__(self, line: Line, now: datetime, read: dict[Bucket, deque[Job]]) -> None:
        self._line, self._now, self._read = line, now, read
        self._read_to_the_end: set[Bucket] = set()

    def to_read(self, front: list[Bucket], most: int) -> list[Bucket]:
        """Those of the buckets likely to give the next `most` jobs that have none in hand."""
        if len(front) > most:
            turns: Counter[_Party] = Counter()

            def round_of(bucket: Bucket) -> tuple[int, int]:
                turns[self._party(bucket)] += 1
                return bucket.group.priority, turns[self._party(bucket)]

            front = sorted(front, key=round_of)[:most]
        return [bucket for bucket in front if not self._read.get(bucket)]

    def have_read(self, bucket: Bucket, jobs: list[Job], asked: int, unwritten: Sequence[Job] = ()) -> None:
        """`jobs` are the table's first, up to `asked` of them and none past the first that is not due."""
        if unwritten:
            head = self._line.heads[bucket]
            merged = sorted(
                [*jobs, *(job for job in unwritten if job.position >= head)], key=attrgetter("position")
            )
            jobs = merged[: min(asked, sum(job.position[0] <= self._now for job in merged) + 1)]
        self._read[bucket] = deque(jobs)
        if len(jobs) < asked and (not jobs or jobs[-1].position[0] <= self._now):
            self._read_to_the_end.add(bucket)
        else:
            self._read_to_the_end.discard(bucket)
        self._line.advance(bucket, jobs[0].position if jobs else None)

    def take(self, front: list[Bucket], accept: Callable[[Job], bool], most: int) -> Iterator[Job]:
        """Yields up to `most` jobs in order, until one is not accepted, or the next has yet to be read."""
        line, now = self._line, self._now
        members: dict[_Party, list[tuple[Position, Bucket]]] = {}
        for bucket in front:
            members.setdefault(self._party(bucket), []).append((line.heads[bucket], bucket))
        parties: list[tuple[Rank, _Party]] = sorted(
            (line.rank(heap[0][1]), party) for party, heap in members.items()
        )
        priority = parties[0][1][0]
        # Serving a tenant changes its rank at other priorities too, so those wait for a new front.
        parties = [entry for entry in parties if entry[1][0] == priority]
        served = None
        for _ in range(most):
            if not parties:
                return
            party = parties[0][1]
            heap = members[party]
            bucket = heap[0][1]
            jobs = self._read.get(bucket)
            if not jobs or not accept(jobs[0]):
                return
            job = jobs.popleft()
            head = self._head_after(job, bucket, jobs)
            line.advance(bucket, head)
            if bucket.tenant != served:
                line.serve(served := bucket.tenant)
            if head and head[0] <= now:
                heapq.heapreplace(heap, (head, bucket))
            else:
                heapq.heappop(heap)
            if not heap:
                heapq.heappop(parties)
            elif len(parties) > 1:
                heapq.heapreplace(parties, (line.rank(heap[0][1]), party))
            yield job

    def _head_after(self, job: Job, bucket: Bucket, rest: deque[Job]) -> Position | None:
        if rest:
            return rest[0].position
        return None if bucket in self._read_to_the_end else (job.position[0], job.id + 1)

    def _party(self, bucket: Bucket) -> _Party:
        return bucket.group.priority, bucket.tenant if self._line.fair else ""
