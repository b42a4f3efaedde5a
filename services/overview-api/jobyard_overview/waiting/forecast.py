"""When an app's jobs will start. Times are seconds from now; infinity is never."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

from asyncpg import Connection, Record

from jobyard_overview.waiting.buckets import START, Buckets, Heads
from jobyard_overview.waiting.census import Census
from jobyard_overview.waiting.distant import DistantStarts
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
        is_fair = self.workload.catalog.settings.fair
        self.distant = DistantStarts(self.buckets, self.census, self.due, self._throughput, is_fair)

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
        is_sampled, ahead, is_in_the_way = (
            self.is_sampled(job["priority"]),
            0,
            self._is_in_the_way_of(job, is_visible),
        )
        is_reached = False
        if earliest < inf:
            async for start in simulation.starts(is_sample=is_sampled):
                if is_reached := start.job["id"] == job["id"]:
                    break
                ahead += is_in_the_way(start)
        if is_reached and not is_sampled:
            return Outlook(max(simulation.seconds, released), ahead)
        if is_behind:
            return Outlook(earliest)
        rank = await self.distant.rank_of(key, (due_at, job["id"]))
        # A user does not see the jobs that others have sent for the same tenant.
        own = rank.counted if is_visible({**job, "started_by": None}) else None
        if earliest == inf or not simulation.is_cut_off or not self.is_taken(job):
            return Outlook(inf if self.is_taken(job) else earliest, own, own is not None and rank.has_more)
        seconds = await self.distant.seconds(job, rank)
        return Outlook(max(seconds, simulation.seconds, earliest), max(ahead, own or 0), True)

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

    def is_sampled(self, priority: int) -> bool:
        """Whether jobs that a simulation does not know may go before one of this priority."""
        return any(kind[3] <= priority for kind in self.due.with_more)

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
