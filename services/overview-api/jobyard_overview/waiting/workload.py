"""What an app's servers are doing, how long its jobs take, and how fast new ones come."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from asyncpg import Connection, Record

from jobyard_overview.waiting.openings import RunTimes
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_UNKNOWN_SECONDS = 1.0


class Arrivals:
    """How fast jobs have lately come, in jobs a second by type."""

    def __init__(self, rows: Iterable[Record]) -> None:
        self._by_priority: defaultdict[int, list[Record]] = defaultdict(list)
        for row in rows:
            self._by_priority[row["priority"]].append(row)
        self.more_urgent_than = cache(self._more_urgent_than)

    def of_other_tenants(self, priority: int, tenant: str | None) -> tuple[dict[str, float], int]:
        """And how many tenants those are."""
        rows = [row for row in self._by_priority.get(priority, ()) if row["tenant"] != tenant]
        return _steady(rows), len({row["tenant"] for row in rows})

    def _more_urgent_than(self, priority: int) -> dict[str, float]:
        return _steady(row for other, rows in self._by_priority.items() if other < priority for row in rows)


def _steady(rows: Iterable[Record]) -> dict[str, float]:
    """The two quieter thirds of the time set the level, so that a burst is not taken for a flow."""
    thirds = [0.0, 0.0, 0.0]
    rates: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        thirds[row["third"]] += row["per_second"]
        rates[row["type"]] += row["per_second"]
    quietest, middle, _ = sorted(thirds)
    share = 3 * min(middle, 2 * quietest) / sum(thirds) if rates else 0
    return {type: rate * share for type, rate in rates.items() if share}


@dataclass
class Workload:
    running: list[Record]
    """In the order in which they started."""
    held: list[Record]
    """Those whose servers were lost. They keep their places under concurrency limits."""
    samples: dict[str, RunTimes]
    arrivals: Arrivals

    @classmethod
    async def read(cls, connection: Connection, catalog: Catalog) -> "Workload":
        app = catalog.app
        rows = await sql.run_times.rows(connection, app=app, types=list(catalog.types))
        return cls(
            await sql.running.rows(connection, app=app),
            await sql.held.rows(connection, app=app),
            {row["type"]: RunTimes(row["seconds"]) for row in rows if row["seconds"]},
            Arrivals(await sql.arrivals.rows(connection, app=app)),
        )

    def seconds(self, type: str) -> float:
        """A type that has never ended a job is taken to need twice what its oldest has had."""
        if type in self.samples:
            return self.samples[type].mean
        oldest = next((job["elapsed"] for job in self.running if job["type"] == type), 0)
        return max(2 * oldest, _UNKNOWN_SECONDS)

    def left(self, job: Record, quantile: float | None = None) -> float:
        sample = self.samples.get(job["type"]) or RunTimes([0])
        return sample.left(job["elapsed"], job["progress"], quantile)

    def ends_among(self, jobs: Sequence[Record]) -> list[float]:
        """When so many jobs will end, though not which when: of many, the first ends well before the mean."""
        return [self.left(job, (rank + 0.5) / len(jobs)) for rank, job in enumerate(jobs)]

    def running_by(self, column: str) -> Counter[str]:
        return Counter(job[column] for job in self.running)
