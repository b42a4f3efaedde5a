"""When an app's jobs will start. Times are seconds from now; infinity is never."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from math import inf
from typing import NamedTuple, Self

from asyncpg import Connection, Record

from jobyard_overview.waiting.buckets import START, Buckets, Heads
from jobyard_overview.waiting.census import MOST_COUNTED, Census
from jobyard_overview.waiting.facts import Facts, bucket_of, facts_of, seconds_until
from jobyard_overview.waiting.pools import Pool, pools_of
from jobyard_overview.waiting.simulation import Simulation, Start
from jobyard_overview.waiting.throughput import Throughput
from jobyard_overview.waiting.workload import Workload
from jobyard_server.limits.gates import Gates
from jobyard_server.limits.kinds import GateKey
from jobyard_server.ordering.rotation import BucketKey, Position
from jobyard_server.situation import Situation

_HOLDS = ("unknown", "rate_limit", "signal", "children", "changed")
"""The reasons with which a job that has no due time waits for something that cannot be foreseen."""
_COMING = 100


class Outlook(NamedTuple):
    seconds: float
    ahead: int | None = None
    """Of the jobs that the caller may see."""
    has_more_ahead: bool = False


@dataclass
class Forecast:
    situation: Situation
    buckets: Buckets
    census: Census
    workload: Workload
    due: Heads
    coming: dict[BucketKey, Position]

    @classmethod
    async def read(cls, connection: Connection, situation: Situation, census: Census) -> Self:
        buckets, catalog = Buckets(connection, census.app, situation.now), situation.catalogs[census.app]
        await census.count_due(connection, situation.now)
        workload = await Workload.read(connection, catalog, {kind.type for kind in census.waiting})
        coming = await buckets.coming(_COMING) if census.timed else {}
        return cls(situation, buckets, census, workload, await buckets.due(census.due), coming)

    def __post_init__(self) -> None:
        self.pools = pools_of(self.situation, self.census.app)
        self.running = {job["id"]: job for job in self.workload.running}
        self._throughput = Throughput(self.situation, self.workload, self.pools)
        self._buckets_of = Counter(key[:5] for key in self.due.positions)
        self._work_before = cache(self._seconds_of_work_before)

    async def simulation(
        self, also: Mapping[BucketKey, Position], pools: list[Pool] | None = None
    ) -> Simulation:
        """With these buckets too, which may be among those that were not read."""
        app, heads = self.census.app, {**self.coming, **self.due.positions}
        heads |= {key: min(position, heads.get(key, position)) for key, position in also.items()}
        await self.situation.read_starts(self.buckets.connection, (facts_of(app, key) for key in heads))
        gates = self.situation.gates.get(app) or Gates(self.workload.catalog, self.situation.now)
        return Simulation(self.buckets, heads, gates.copy(), pools or self.pools, self.workload)

    async def start(self, job: Facts, released: float, is_visible: Callable[[Facts], bool]) -> Outlook:
        """`released` is when its lane and its dependencies let it go."""
        earliest, is_behind = max(released, self.earliest(job)), job["lane_role"] == "behind"
        if earliest == inf and not job["due_at"]:
            return Outlook(inf)
        key, due_at = bucket_of(job), job["due_at"] or job["run_at"] or job["created_at"]
        is_stored = bool(job["due_at"]) and not job["in_inbox"]
        simulation = await self.simulation({key: START})
        if not (is_stored or is_behind):
            simulation.add(job, due_at)
        earlier: list[Start] = []
        if earliest < inf:
            async for start in simulation.starts():
                if start.job["id"] == job["id"]:
                    ahead = sum(map(self._is_in_the_way_of(job, is_visible), earlier))
                    return Outlook(max(start.seconds, released), ahead)
                earlier.append(start)
        if is_behind:
            return Outlook(earliest)
        around = await self.buckets.around(key, (due_at, job["id"]))
        # A user does not see the jobs that others have put into the same bucket.
        in_bucket = around["earlier"] if is_visible({**job, "started_by": None}) else None
        if earliest == inf or not simulation.is_cut_off or not self.is_taken(job):
            seconds = inf if self.is_taken(job) else earliest
            return Outlook(seconds, in_bucket, in_bucket == MOST_COUNTED)
        ahead = max(sum(map(self._is_in_the_way_of(job, is_visible), earlier)), in_bucket or 0)
        seconds = self.distant_start(job, *self._rank_and_share(job, around))
        return Outlook(max(seconds, simulation.seconds, earliest), ahead, True)

    def earliest(self, job: Facts) -> float:
        """By its own time and its pauses, and never if no server or no limit would let it start."""
        if job["paused"] or (job["reason"] in _HOLDS and not job["due_at"]):
            return inf
        now = self.situation.now
        seconds = seconds_until(job["due_at"] or job["run_at"] or job["created_at"], now)
        # Executors may be scaled to zero until it is due.
        if not (seconds or self.is_taken(job)):
            return inf
        for gate in self.situation.gates_of(job):
            if gate.key.kind == "paused" or not self._throughput.pace(gate, job["type"]):
                seconds = max(seconds, seconds_until(gate.until, now))
        return seconds

    def distant_start(self, job: Facts, rank: float, share: float) -> float:
        """For a job that a simulation does not reach, with `rank` jobs before it in its bucket.

        Those are `share` of the bucket. The same share of the other jobs at its priority goes first.
        """
        paces = (self._throughput.pace(gate, job["type"]) for gate in self.situation.gates_of(job))
        at_gates = max((rank / pace for pace in paces if pace), default=0)
        return max(at_gates, self._work_before(bucket_of(job)[:5], rank, share))

    def usual_size(self, key: BucketKey) -> float:
        """How many due jobs a bucket of this kind has on average."""
        due = sum(jobs for kind, jobs in self.census.due.items() if kind[:5] == key[:5])
        return due / (self._buckets_of[key[:5]] or 1)

    def end_of(self, job: Facts, start: float) -> float:
        is_flow = self.workload.may_wait(job["type"]) or job["reason"] in ("sleep", "signal")
        return inf if is_flow else start + self.workload.seconds(job["type"])

    def end_of_running(self, job_id: int, spacing: float = 0) -> float:
        """With `spacing`, when the next job of its lane may start."""
        if not (job := self.running.get(job_id)):
            return 0
        left = inf if self.workload.may_wait(job["type"]) else self.workload.left(job)
        return max(left, spacing - job["elapsed"])

    def is_taken(self, job: Facts) -> bool:
        return bool(self._throughput.pools_for(bucket_of(job)))

    def servers_for(self, job: Facts) -> list[Record]:
        return [each for each in self.situation.servers if self.situation.takes(each, job)]

    def held_in_its_way(self, job: Facts) -> list[Record]:
        """The held jobs that have places under the concurrency limit that holds it back."""
        closed = self.situation.passage(job).key
        return [each for each in self.workload.held if closed in self._gate_keys(each)]

    def _gate_keys(self, job: Facts) -> list[GateKey]:
        return [gate.key for gate in self.situation.gates_of(job)]

    def _is_in_the_way_of(self, job: Facts, is_visible: Callable[[Facts], bool]) -> Callable[[Start], bool]:
        """A job that passes its closed gate first, or else one that takes a slot that it could have had."""
        passage, pools = self.situation.passage(job), self._throughput.pools_for(bucket_of(job))
        if not passage.room:
            return lambda start: passage.key in self._gate_keys(start.job) and is_visible(start.job)
        pools = pools if job["slots"] else frozenset()
        return lambda start: start.pool in pools and start.job["slots"] != 0 and is_visible(start.job)

    def _rank_and_share(self, job: Facts, around: Record) -> tuple[float, float]:
        earlier, later = around["earlier"], around["later"]
        if max(earlier, later) < MOST_COUNTED:
            return earlier, (earlier + 0.5) / (earlier + later + 1)
        # Ids rise with time, and so tell roughly where in a long bucket it is.
        first, last = around["first_id"], around["last_id"] or job["id"]
        share = min(max((job["id"] - first) / ((last - first) or 1), 0), 1)
        if earlier == MOST_COUNTED:
            earlier = max(earlier, share * self.usual_size(bucket_of(job)))
        return earlier, share

    def _seconds_of_work_before(
        self, own: tuple[str, str, int, int, bool], rank: float, share: float
    ) -> float:
        own_key, before = BucketKey(*own, "", ""), []
        for kind, due in self.census.due.items():
            jobs, buckets = float(due), self._buckets_of[kind[:5]]
            is_whole = kind[:5] not in self.due.with_more
            if kind.priority == own_key.priority:
                # Each other tenant gets one turn for each of the job's own tenant.
                takes_turns = self.workload.catalog.settings.fair and is_whole
                jobs = min(due * share, (rank + 1) * buckets if takes_turns else inf)
            if kind.priority <= own_key.priority:
                before.append((BucketKey(*kind[:5], "", ""), jobs, buckets if is_whole else due))
        return self._throughput.seconds_until_slot(own_key, before)
