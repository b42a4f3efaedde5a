"""What an app's servers are doing, how long its jobs take, and how fast new ones come."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from math import sqrt
from statistics import fmean

from asyncpg import Connection, Record

from jobyard_overview.waiting.facts import JOB_COLUMNS, read_facts
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statements
from jobyard_server.ordering.rotation import BucketKey
from jobyard_server.reservations import decode_reservations

SLICES = 12

sql = Statements(__file__, job=JOB_COLUMNS, slices=str(SLICES))

_UNKNOWN_SECONDS = 1.0
# A progress that is nearly zero would put the end past the last year of `datetime`.
_MOST_SECONDS_LEFT = 365 * 86400
_JOBS_TIMED, _LEAST_OF_A_TYPE, _MOST_OF_A_TYPE = 2_000, 100, 500
# A tenant that has sent fewer cannot be judged steady on its own.
_ENOUGH_ARRIVALS = 15
_MOST_PREFETCHED = 100


class RunTimes:
    """How long a type's latest jobs took."""

    def __init__(self, sample: Sequence[float]) -> None:
        self._sorted = sorted(sample)
        self._sums = [0, *accumulate(self._sorted)]
        self.mean = self.mean_near(0, parts=1)

    def mean_near(self, quantile: float, parts: int) -> float:
        """With the sample sorted and cut into so many parts, the mean of the part that has this quantile."""
        parts = min(parts, size := len(self._sorted))
        part = int(quantile * parts)
        first, end = part * size // parts, (part + 1) * size // parts
        return max((self._sums[end] - self._sums[first]) / (end - first), 0.001)

    def left(self, elapsed: float, progress: float | None, quantile: float | None = None) -> float:
        """By the mean, or a quantile, of the jobs that ran as long. Past them all, by its progress."""
        shorter = bisect_right(self._sorted, elapsed)
        if longer := len(self._sorted) - shorter:
            if quantile is not None:
                return self._sorted[shorter + int(quantile * longer)] - elapsed
            return (self._sums[-1] - self._sums[shorter]) / longer - elapsed
        if progress:
            return min(elapsed * (1 - progress) / progress, _MOST_SECONDS_LEFT)
        # The further it is past the usual, the less likely it is to end at once.
        return elapsed - self.mean if elapsed > self.mean else 0


_NO_TIMES = RunTimes([0])


def steady_rates(arrivals: Iterable[tuple[BucketKey, int, int]], seconds: float) -> dict[BucketKey, float]:
    """Jobs a second, from how many came to each bucket in each of `SLICES` equal parts of that time."""
    arrivals, sent = list(arrivals), Counter[tuple[int, str]]()
    for key, _, jobs in arrivals:
        sent[key.priority, key.tenant] += jobs
    senders = {each: each if jobs >= _ENOUGH_ARRIVALS else each[:1] for each, jobs in sent.items()}
    slices: defaultdict[object, list[int]] = defaultdict(lambda: [0] * SLICES)
    for key, number, jobs in arrivals:
        slices[senders[key.priority, key.tenant]][number] += jobs
    shares = {sender: _steady_share(counts) for sender, counts in slices.items()}
    rates: defaultdict[BucketKey, float] = defaultdict(float)
    for key, _, jobs in arrivals:
        if share := shares[senders[key.priority, key.tenant]]:
            rates[key] += jobs / seconds * share
    return rates


def _steady_share(counts: list[int]) -> float:
    """The part of these jobs that is likely to keep coming.

    A slice is left out as a burst if the other thirds of the time have nothing like it. Chance alone varies a
    count by about its square root.
    """
    third = SLICES // 3
    lowest, middle, _ = sorted(max(counts[first : first + third]) for first in range(0, SLICES, third))
    usual = min(middle, 2 * lowest)
    steady = [jobs for jobs in counts if jobs <= usual + 2 * sqrt(jobs)]
    return fmean(steady) / fmean(counts) if usual else 0


async def _read_prefetched(connection: Connection, app: str) -> list[Record]:
    servers = await sql.reservations.rows(connection, app=app, most=_MOST_PREFETCHED)
    ids = (job_id for server in servers for job_id, *_ in decode_reservations(server["jobs"]))
    jobs = await read_facts(connection, list(islice(ids, _MOST_PREFETCHED)))
    return [job for job in jobs if job["state"] == "waiting"]


@dataclass
class Workload:
    catalog: Catalog
    running: list[Record]
    """In the order in which they started."""
    held: list[Record]
    """Those whose servers were lost. They keep their places under concurrency limits."""
    samples: dict[str, RunTimes]
    """By each type's current name, for all of its names."""
    waiting_flows: set[str]
    """The types whose jobs have lately slept, or waited for a signal or for children."""
    served: list[str]
    """The tenants that have lately started a job, the latest last."""
    arrivals: dict[BucketKey, float]
    prefetched: list[Record]
    """Waiting jobs that servers already have, and that no other job can overtake."""

    @classmethod
    async def read(cls, connection: Connection, catalog: Catalog, types: Iterable[str]) -> "Workload":
        """It knows the run times of these types, and of those that run or arrive."""
        leased = await sql.leased.rows(connection, app=catalog.app)
        leased.sort(key=lambda job: (-job["elapsed"], job["id"]))
        running = [job for job in leased if job["state"] == "running"]
        rows = await sql.arrivals.rows(connection, app=catalog.app)
        came = ((BucketKey(*row[:7]), row["slice"], row["jobs"]) for row in rows)
        arrivals = steady_rates(came, rows[0]["seconds"]) if rows else {}
        held = sorted((job for job in leased if job["state"] == "waiting"), key=lambda job: job["id"])
        prefetched = await _read_prefetched(connection, catalog.app)
        workload = cls(catalog, running, held, {}, set(), [], arrivals, prefetched)
        wanted = {*types, *(job["type"] for job in running), *(key.type for key in arrivals)}
        names = {name for type in wanted for name in (type, *catalog.other_names(type))}
        most = min(max(_JOBS_TIMED // (len(names) or 1), _LEAST_OF_A_TYPE), _MOST_OF_A_TYPE)
        workload._learn(
            await sql.latest.rows(
                connection, app=catalog.app, types=list(names), least=_LEAST_OF_A_TYPE, most=most
            )
        )
        return workload

    def _learn(self, latest: list[Record]) -> None:
        """A type's average stands in where all of its jobs have been deleted."""
        samples: defaultdict[str, list[float]] = defaultdict(list)
        starts = [(0.0, job["tenant"] or "") for job in reversed(self.prefetched)]
        starts += [(job["elapsed"], job["tenant"] or "") for job in reversed(self.running)]
        for row in latest:
            samples[type := self.catalog.current_name(row["type"])] += row["seconds"] or ()
            starts += zip(row["ages"] or (), row["tenants"] or (), strict=True)
            if row["waits"]:
                self.waiting_flows.add(type)
        for row in (row for row in latest if row["average"] is not None):
            type = self.catalog.current_name(row["type"])
            samples[type] = samples[type] or [row["average"]]
        self.samples = {type: RunTimes(seconds) for type, seconds in samples.items() if seconds}
        starts.sort(key=lambda start: start[0])
        self.served = list(dict.fromkeys(tenant for _, tenant in starts))[::-1]

    def seconds(self, type: str, quantile: float = 0, parts: int = 1) -> float:
        """How long a job takes, by `mean_near`. With no history, twice what the type's oldest has had."""
        if (name := self.catalog.current_name(type)) not in self.samples:
            oldest = next((job["elapsed"] for job in self.running if job["type"] == type), 0)
            return max(2 * oldest, _UNKNOWN_SECONDS)
        return self.samples[name].mean_near(quantile, parts)

    def may_wait(self, type: str) -> bool:
        """Then nobody knows when a job of it will end, and so free its lane or its dependents."""
        return self.catalog.current_name(type) in self.waiting_flows

    def left(self, job: Record, quantile: float | None = None) -> float:
        sample = self.samples.get(self.catalog.current_name(job["type"]), _NO_TIMES)
        return sample.left(job["elapsed"], job["progress"], quantile)

    def ends_among(self, jobs: Sequence[Record]) -> list[float]:
        """When so many jobs will end, though not which when: of many, the first ends well before the mean."""
        counts, ranks, ends = Counter(job["type"] for job in jobs), Counter[str](), []
        offsets = {type: (number + 0.5) / len(counts) for number, type in enumerate(counts)}
        for job in jobs:
            ends.append(self.left(job, (ranks[type := job["type"]] + offsets[type]) / counts[type]))
            ranks[type] += 1
        return ends
