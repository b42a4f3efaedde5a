"""How long very many jobs take, from the work that they are and the slots and limits that it must pass."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import inf

from jobyard_overview.waiting.facts import seconds_until
from jobyard_overview.waiting.pools import Pool
from jobyard_overview.waiting.workload import Workload
from jobyard_server.limits.gates import Gates
from jobyard_server.limits.kinds import Gate
from jobyard_server.ordering.rotation import BucketKey, Group
from jobyard_server.situation import Situation


@dataclass
class Bottleneck:
    """Some servers' slots, or a limit. It does `capacity` of the work in a second."""

    capacity: float
    gate: Gate | None = None
    work: float = 0
    arriving: float = 0
    """The work that new jobs bring in a second."""

    @property
    def seconds(self) -> float:
        return self.work / self.capacity

    @property
    def seconds_with_arrivals(self) -> float:
        return self.work / (self.capacity - self.arriving) if self.arriving < self.capacity else inf


class Throughput:
    def __init__(self, situation: Situation, workload: Workload, pools: list[Pool]) -> None:
        self._workload, self._pools, catalog = workload, pools, workload.catalog
        self._gates = situation.gates.get(catalog.app) or Gates(catalog, situation.now)
        self._held = Counter(gate.key for job in workload.held for gate in situation.gates_of(job))
        self._takers = cache(lambda group: frozenset(pool for pool in pools if pool.takes(group)))
        # A list asks these again for each of its jobs.
        self._seconds, self._work_on = cache(workload.seconds), cache(self._work_on_pools)
        self._most_a_second, self._free_of_urgent = cache(self._pace_of_kind), cache(self._slots_left)

    def pools_for(self, key: BucketKey) -> frozenset[Pool]:
        return self._takers(Group(key.type, key.slots, key.newest_only))

    def pace(self, gate: Gate, type: str) -> float:
        """How many jobs of this type it lets through in a second."""
        if gate.key.kind == "back_off" or (gate.until and gate.until <= self._gates.now):
            return inf
        if gate.period:
            return gate.most / gate.period.total_seconds()
        return max(gate.most - self._held[gate.key], 0) / self._seconds(type)

    def can_start(self, key: BucketKey, more_slots: int) -> bool:
        is_taken = more_slots or self.pools_for(key)
        return bool(is_taken) and all(self.pace(gate, key.type) for gate in self._gates_of(key))

    def soonest_end(self, key: BucketKey) -> float:
        """Of one of the bucket's jobs, which first waits for any back-off."""
        back_offs = (self._gates.back_off_at(gate.key) for gate in self._gates_of(key))
        waits = (seconds_until(each.next_at, self._gates.now) for each in back_offs if each)
        return max(waits, default=0) + self._seconds(key.type)

    def seconds_at_gates(self, key: BucketKey, jobs: float) -> float:
        """Until so many jobs of the bucket have passed its slowest gate."""
        paces = (self.pace(gate, key.type) for gate in self._gates_of(key))
        return max((jobs / pace for pace in paces if pace), default=0)

    def seconds_until_slot(self, key: BucketKey, before: Iterable[tuple[BucketKey, float, int]]) -> float:
        """`before` has the kinds that go first, each with its jobs and the buckets that those are in."""
        own = self.pools_for(key)
        if not key.slots or (slots := self._free_of_urgent(own, key.priority)) <= 0:
            return inf if key.slots else 0
        kinds = [
            (jobs, self._most_a_second(each, parts), self._work_on(each, own)) for each, jobs, parts in before
        ]
        seconds = sum(jobs * work for jobs, _, work in kinds) / slots
        # Jobs under a limit go first only as far as it lets them by then, which in turn shortens the time.
        for _ in range(20 if any(pace < inf for _, pace, _ in kinds) else 0):
            seconds = sum(min(jobs, pace * max(seconds, 1e-3)) * work for jobs, pace, work in kinds) / slots
        return seconds

    def bottlenecks(
        self, jobs: Iterable[tuple[BucketKey, float, float]], more_slots: int
    ) -> list[Bottleneck]:
        """All that these jobs must pass. The added slots take every type.

        A bucket comes with the jobs that it stands for, and those of them that have its tenant and keys.
        """
        on_pools: defaultdict[frozenset[Pool], Bottleneck] = defaultdict(lambda: Bottleneck(0))
        at_gates: dict[object, Bottleneck] = {}
        for key, count, own in jobs:
            on_pools[self.pools_for(key)].work += count * self._work(key)
            for gate in self._limits_of(key):
                if gate.key not in at_gates:
                    at_gates[gate.key] = self._bottleneck_at(gate)
                passing = count if gate.key.split == (None, None) else own
                at_gates[gate.key].work += passing * (1 if gate.period else self._seconds(key.type))
        for key, rate in self._workload.arrivals.items():
            if self.can_start(key, more_slots):
                on_pools[self.pools_for(key)].arriving += rate * self._work(key)
                for gate in (gate for gate in self._limits_of(key) if gate.key in at_gates):
                    at_gates[gate.key].arriving += rate * (1 if gate.period else self._seconds(key.type))
        busy: defaultdict[str, float] = defaultdict(float)
        for job in self._workload.running:
            busy[job["server_id"]] += self._workload.left(job) * job["slots_taken"]
        found = [each for each in at_gates.values() if each.work > 0]
        # Some servers must do the work that only they can, and all must do all of it.
        for pools in {*on_pools, frozenset(self._pools)}:
            theirs = [each for takers, each in on_pools.items() if takers <= pools]
            if work := sum(each.work for each in theirs):
                work += sum(busy[server_id] for pool in pools for server_id in pool.server_ids)
                found.append(
                    Bottleneck(_slots(pools) + more_slots, None, work, sum(e.arriving for e in theirs))
                )
        return found

    def _bottleneck_at(self, gate: Gate) -> Bottleneck:
        if gate.period:
            return Bottleneck(self.pace(gate, ""), gate, -self._gates.through(gate).room)
        return Bottleneck(gate.most - self._held[gate.key], gate)

    def _work(self, key: BucketKey) -> float:
        """The slots of one job, times its seconds."""
        slots = max((pool.slots_for(key.slots) for pool in self.pools_for(key)), default=abs(key.slots))
        return slots * self._seconds(key.type)

    def _work_on_pools(self, key: BucketKey, pools: frozenset[Pool]) -> float:
        theirs = self.pools_for(key)
        return self._work(key) * _slots(theirs & pools) / (_slots(theirs) or 1)

    def _slots_left(self, pools: frozenset[Pool], priority: int) -> float:
        """By the more urgent jobs that keep coming."""
        return _slots(pools) - sum(
            min(rate, self._most_a_second(key, 1)) * self._work_on(key, pools)
            for key, rate in self._workload.arrivals.items()
            if key.priority < priority
        )

    def _pace_of_kind(self, key: BucketKey, buckets: int) -> float:
        return min(
            (
                self.pace(gate, key.type) * (1 if gate.key.split == (None, None) else max(buckets, 1))
                for gate in self._gates_of(key)
            ),
            default=inf,
        )

    def _gates_of(self, key: BucketKey) -> list[Gate]:
        return self._gates.of(key.type, key.queue, key.tenant, key.gate_keys)

    def _limits_of(self, key: BucketKey) -> list[Gate]:
        return [gate for gate in self._gates_of(key) if gate.key.kind not in ("paused", "back_off")]


def _slots(pools: Iterable[Pool]) -> int:
    return sum(pool.slots for pool in pools)
