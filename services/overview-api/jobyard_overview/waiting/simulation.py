"""Runs the scheduler's own ready index and gates forward in time, with jobs that take as long as usual."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, islice
from math import inf
from typing import NamedTuple, Self

from asyncpg import Record

from jobyard_overview.waiting.buckets import Buckets
from jobyard_overview.waiting.facts import (
    Facts,
    LaneName,
    bucket_of,
    lane_of,
    read_dependents,
    read_followers,
    read_spacings,
)
from jobyard_overview.waiting.pools import Pool
from jobyard_overview.waiting.workload import Workload
from jobyard_server.limits import gates as limits
from jobyard_server.limits.kinds import Gate
from jobyard_server.ordering.ready import ReadyIndex
from jobyard_server.ordering.rotation import Bucket, BucketKey, Group, Position

MOST_STARTS = 1_000
_JOBS_A_READ, _DEPENDENTS_A_READ, _MOST_READS = 300, 100, 12
# With a very slow rate limit, the time would soon pass the last year of `datetime`.
_HORIZON = timedelta(days=365_000)
_GOLDEN_RATIO = 0.618034
_MOST_RUN_TIMES = 4
# A word among a job's gate keys that no limit reads. It gives a job that is in no bucket of the table one of
# its own, where the index does not expect to find it by reading.
_UNSTORED = "unstored "


@dataclass(slots=True)
class _Job:
    type: str
    queue: str
    slots: int
    priority: int
    newest_only: bool
    tenant: str
    gate_keys: str
    due_at: datetime
    id: int
    facts: Facts | None = None
    """None for one that has yet to be enqueued. The next of those comes after `interval`."""
    interval: timedelta = timedelta()

    @property
    def phase(self) -> Self:
        return self


class Start(NamedTuple):
    seconds: float
    job: Facts
    pool: Pool


class _End(NamedTuple):
    at: datetime
    serial: int
    pool: Pool | None
    slots: int
    gates: list[Gate]
    job: Facts | None
    """None if its end frees no other job."""
    started_at: datetime


class Simulation:
    def __init__(
        self,
        buckets: Buckets,
        heads: Mapping[BucketKey, Position],
        gates: limits.Gates,
        pools: list[Pool],
        workload: Workload,
    ) -> None:
        self._buckets, self._gates, self._workload = buckets, gates, workload
        self._began = self._now = buckets.now
        self._ready = ReadyIndex[_Job](self._now, fair=workload.catalog.settings.fair)
        self._free = {pool: pool.slots for pool in pools}
        self._ends: list[_End] = []
        self._followers: defaultdict[LaneName, deque[Record]] = defaultdict(deque)
        self._spacings: dict[LaneName, float] = {}
        self._dependents: defaultdict[int, list[Record]] = defaultdict(list)
        self._unmet: dict[int, int] = {}
        self._started = Counter[str]()
        self._serials, self._reads = count(2**53), 0
        self.is_cut_off = True
        """Unless it has gone on until nothing more could start."""
        self._ready.remember_served(workload.served)
        for key, position in heads.items():
            self._ready.add_bucket(key, position)
        self._prefetched = {job["id"] for job in workload.prefetched}
        self._add_prefetched()
        self._add_running(pools)
        self._add_arrivals()

    @property
    def seconds(self) -> float:
        """How far it has come."""
        return (self._now - self._began).total_seconds()

    def add(self, job: Facts, due_at: datetime) -> None:
        """One that is in no bucket yet. It waits for no other job."""
        self._unmet[job["id"]] = 0
        self._add(bucket_of(job), due_at, job["id"], job)

    async def starts(self, *, is_sample: bool = False) -> AsyncIterator[Start]:
        """Of the jobs that exist, in their order. It stops sooner if it has only a sample of the buckets."""
        ready, left = self._ready, MOST_STARTS // (5 if is_sample else 1)
        await self._read_held(self._workload.running)
        claims = [(pool, pollers, _taker(pool, pollers)) for pool in self._free for pollers in (True, False)]
        for _ in range(10 * MOST_STARTS):
            if self._now - self._began > _HORIZON:
                return
            self._gates.now = self._now
            ready.wake(self._now)
            for pool, pollers, takes in claims:
                while (ready.pollers if pollers else self._free[pool] > 0) and (
                    bucket := ready.first((pool, pollers), takes, self._gates)
                ):
                    if not left or (not bucket.jobs and self._reads == _MOST_READS):
                        return
                    if not bucket.jobs:
                        await self._read(bucket, (pool, pollers))
                        continue
                    left -= 1
                    if job := self._start(bucket, pool):
                        yield Start(self.seconds, job, pool)
            if not self._go_on():
                self.is_cut_off = False
                return

    def _start(self, bucket: Bucket[_Job], pool: Pool) -> Facts | None:
        self._ready.remove(job := bucket.jobs[0])
        self._ready.note_served(bucket)
        gates = self._gates_of(bucket.key)
        self._gates.add_running(gates, 1)
        for gate in gates:
            self._gates.space_after_start(gate)
            if gate.key.kind == "rate":
                self._gates.add_start(
                    limits.Start(gate.key.name, job.tenant, gate.key.key or "", self._now, 1)
                )
        self._occupy(pool, pool.slots_for(job.slots), gates, job.facts, self._run_time(job, pool, gates))
        if not job.facts:
            job.due_at += job.interval
            self._ready.add(job)
        return job.facts

    def _run_time(self, job: _Job, pool: Pool, gates: list[Gate]) -> float:
        """Among jobs that run side by side, the short ones free their slots early, so the times are varied.

        A job that others must wait for takes the mean, since one guess would then decide their start.
        """
        is_awaited = job.facts and (job.queue or job.facts.get("awaited"))
        if is_awaited or any(gate.key.kind != "back_off" for gate in gates):
            return self._workload.seconds(job.type)
        self._started[job.type] += 1
        quantile = -self._started[job.type] * _GOLDEN_RATIO % 1
        side_by_side = max(pool.slots // (pool.slots_for(job.slots) or 1), 1)
        return self._workload.seconds(job.type, quantile, min(side_by_side, _MOST_RUN_TIMES))

    def _occupy(
        self,
        pool: Pool | None,
        slots: int,
        gates: list[Gate],
        job: Facts | None,
        seconds: float,
        ran: float = 0,
    ) -> None:
        if pool:
            self._free[pool] -= slots
        job = None if job and self._workload.may_wait(job["type"]) else job
        at, started_at = self._now + timedelta(seconds=seconds), self._now - timedelta(seconds=ran)
        heapq.heappush(self._ends, _End(at, next(self._serials), pool, slots, gates, job, started_at))

    def _go_on(self) -> bool:
        """To the next time at which anything happens, if there is one."""
        times = [time for time in (self._ends[0].at if self._ends else None, self._ready.next_due()) if time]
        self._now = max(min(times, default=self._now), self._now)
        while self._ends and self._ends[0].at <= self._now:
            end = heapq.heappop(self._ends)
            if end.pool:
                self._free[end.pool] += end.slots
            self._ready.open(self._gates.add_running(end.gates, -1))
            if end.job:
                self._free_dependents(end.job["id"])
                if self._followers.get(lane := lane_of(end.job)):
                    self._advance(lane, end.started_at)
        return bool(times)

    def _free_dependents(self, job_id: int) -> None:
        for job in self._dependents.pop(job_id, ()):
            self._unmet[job["id"]] -= 1
            if self._unmet[job["id"]] == 0:
                self.add(job, job["run_at"] or job["created_at"])

    def _advance(self, lane: LaneName, last_start: datetime) -> None:
        job = self._followers[lane].popleft()
        if job["state"] == "waiting" and not (job["paused"] or job["unmet"]) and self._spacings[lane] < inf:
            due_at, spaced = (
                job["run_at"] or job["created_at"],
                last_start + timedelta(0, self._spacings[lane]),
            )
            self.add(job, spaced if spaced > max(due_at, self._now) else due_at)

    def _add(self, key: BucketKey, due_at: datetime, job_id: int, facts: Facts | None) -> _Job:
        job = _Job(*key[:6], _UNSTORED + key.gate_keys, due_at, job_id, facts)
        self._ready.add(job)
        return job

    def _gates_of(self, key: BucketKey) -> list[Gate]:
        return self._gates.of(key.type, key.queue, key.tenant, key.gate_keys) if self._gates.exist else []

    def _add_running(self, pools: list[Pool]) -> None:
        pool_of = {server_id: pool for pool in pools for server_id in pool.server_ids}
        running: defaultdict[Pool | None, list[Record]] = defaultdict(list)
        for job in self._workload.running:
            running[pool_of.get(job["server_id"])].append(job)
        for pool, jobs in running.items():
            for job, left in zip(jobs, self._workload.ends_among(jobs), strict=True):
                self._occupy(
                    pool, job["slots_taken"], self._gates_of(bucket_of(job)), job, left, job["elapsed"]
                )

    def _add_prefetched(self) -> None:
        """They start before all other jobs, in the order in which their servers got them."""
        for places_from_last, job in enumerate(reversed(self._workload.prefetched)):
            key = bucket_of(job)._replace(priority=-1, tenant="")
            self._add(key, self._now - timedelta(microseconds=places_from_last), job["id"], job)

    def _add_arrivals(self) -> None:
        """Each stream has only its next job in the index. The streams' first jobs are spread evenly."""
        for number, (key, per_second) in enumerate(sorted(self._workload.arrivals.items())):
            if not key.queue:
                interval = timedelta(seconds=1 / per_second)
                first = self._now + interval * ((0.5 + number * _GOLDEN_RATIO) % 1)
                self._add(key, first, next(self._serials), None).interval = interval

    async def _read(self, needed: Bucket[_Job], claim: object) -> None:
        """More jobs of this bucket, and of those that will probably be next."""
        self._reads += 1
        likely = dict.fromkeys([needed, *self._ready.likely_next(claim, needed, _JOBS_A_READ)])
        # Those that wait at a gate are not among them, and would otherwise each need a read of their own.
        empty = (
            each
            for each in self._ready.buckets.values()
            if each.rest and not each.jobs and each not in likely
        )
        likely |= dict.fromkeys(islice(empty, max(_JOBS_A_READ - len(likely), 0)))
        most = _JOBS_A_READ // len(likely) + 1
        short = {each: each.rest for each in likely if each.rest and len(each.jobs) < most}
        found = await self._buckets.first_jobs({each.key: rest for each, rest in short.items()}, most)
        for bucket, rows in zip(short, found, strict=True):
            jobs = [_Job(*bucket.key, row["due_at"], row["id"], row) for row in rows]
            rest = (jobs[-1].due_at, jobs[-1].id + 1) if len(jobs) == most else None
            self._ready.extend(bucket, [job for job in jobs if job.id not in self._prefetched], rest)
        await self._read_held([row for rows in found for row in rows])

    async def _read_held(self, jobs: Sequence[Record]) -> None:
        """The first of the jobs that wait for these: in their lanes, or as their dependents."""
        connection, catalog = self._buckets.connection, self._workload.catalog
        awaited = [job["id"] for job in jobs if job["awaited"]]
        for job in await read_dependents(connection, awaited, _DEPENDENTS_A_READ):
            if job["reason"] == "dependency" and job["id"] not in self._unmet:
                self._unmet[job["id"]] = len(job["waits_for"])
                for parent in job["waits_for"]:
                    self._dependents[parent].append(job)
        if firsts := [job for job in jobs if job["lane_role"] == "first"]:
            self._spacings |= await read_spacings(connection, catalog, firsts)
            for job in await read_followers(connection, catalog.app, firsts, _JOBS_A_READ // len(firsts) + 1):
                self._followers[lane_of(job)].append(job)


def _taker(pool: Pool, pollers: bool) -> Callable[[Group], bool]:
    return lambda group: (group.slots == 0) == pollers and pool.takes(group)
