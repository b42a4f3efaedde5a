"""A rough start for a job that no simulation reaches, from how much work goes before it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from jobyard_overview.waiting.buckets import Buckets, Heads
from jobyard_overview.waiting.census import MOST_COUNTED, Census
from jobyard_overview.waiting.facts import Facts, bucket_of
from jobyard_overview.waiting.throughput import Throughput
from jobyard_server.ordering.rotation import BucketKey, Position

_BUCKETS_MEASURED = 10
# A tenant with so many jobs is taken to have sent them evenly among the others'.
_MANY = 100


class Rank(NamedTuple):
    """Of a job among its tenant's due jobs of the same priority."""

    earlier: float
    jobs: float
    earlier_in_bucket: float
    counted: int = 0
    """The earlier ones that are certain."""
    has_more: bool = False


@dataclass
class DistantStarts:
    buckets: Buckets
    census: Census
    due: Heads
    throughput: Throughput
    is_fair: bool
    _tenants: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._buckets_of = Counter(key[:5] for key in self.due.positions)
        self._oldest = min((due_at for due_at, _ in self.due.positions.values()), default=self.buckets.now)

    async def rank_of(self, own: BucketKey, position: Position) -> Rank:
        kinds = [kind for kind in self.census.due if kind.priority == own.priority]
        heads = await self.buckets.of_tenants(kinds, [own.tenant], self.buckets.now)
        keys = [own, *heads.positions.keys() - {own}]
        most, earlier, jobs, counted = MOST_COUNTED // len(keys) + 1, [], 0.0, []
        for key, row in zip(keys, await self.buckets.around(keys, position, most), strict=True):
            before, size = row["earlier"], row["earlier"] + row["later"]
            counted.append(before)
            if most in (before, row["later"]):
                size = max(size, self._usual_size(key))
            if before == most:
                # Ids rise with time, and so tell roughly where in a long bucket it is.
                span = max((row["last_id"] or position[1]) - row["first_id"], 1)
                before = max(before, size * min((position[1] - row["first_id"]) / span, 1))
            earlier.append(before)
            jobs += size
        return Rank(sum(earlier), jobs + 1, earlier[0], sum(counted), most in counted)

    async def seconds(self, job: Facts, rank: Rank) -> float:
        own, now = bucket_of(job), self.buckets.now
        peers = sum(jobs for kind, jobs in self.census.due.items() if kind.priority == own.priority)
        if rank.jobs >= _MANY:
            share = rank.earlier / rank.jobs
        else:
            since = min(job["due_at"] or now, now) - self._oldest
            share = max(since / (now - self._oldest), 0) if now > self._oldest else 1
        tenants, ahead = await self._tenants_at(own.priority), share * peers
        if self.is_fair:
            # Each other tenant gets one turn for each of the job's own tenant.
            ahead = rank.earlier + min(max(peers - rank.jobs, 0), (rank.earlier + share) * (tenants - 1))
        before = [
            (
                BucketKey(*kind[:5], "", ""),
                jobs if kind.priority < own.priority else jobs * min(ahead / peers, 1),
                jobs if kind[:5] in self.due.with_more else self._buckets_of[kind[:5]],
            )
            for kind, jobs in self.census.due.items()
            if kind.priority <= own.priority
        ]
        at_gates = self.throughput.seconds_at_gates(own, rank.earlier_in_bucket)
        return max(at_gates, self.throughput.seconds_until_slot(own, before))

    def _usual_size(self, key: BucketKey) -> float:
        due = sum(jobs for kind, jobs in self.census.due.items() if kind[:5] == key[:5])
        return 0 if key[:5] in self.due.with_more else due / (self._buckets_of[key[:5]] or 1)

    async def _tenants_at(self, priority: int) -> float:
        """How many have due jobs. If not all were read, it goes by the sizes of a few buckets."""
        if priority not in self._tenants:
            tenants: float = len({key.tenant for key in self.due.positions if key.priority == priority})
            for kind, jobs in self.census.due.most_common():
                if kind.priority == priority and kind[:5] in self.due.with_more:
                    keys = [key for key in self.due.positions if key[:5] == kind[:5]][:_BUCKETS_MEASURED]
                    sizes = await self.buckets.sizes(keys, only_due=True)
                    senders = len({key.tenant for key in keys})
                    tenants = max(tenants, jobs * senders / (sum(each.jobs for each in sizes) or 1))
                    break
            self._tenants[priority] = max(tenants, 1)
        return self._tenants[priority]
