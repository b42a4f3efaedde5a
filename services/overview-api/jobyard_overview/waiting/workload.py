"""What an app's servers are doing, how long its jobs take, and how fast new ones come."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from asyncpg import Connection, Record

from jobyard.service.catalog import Catalog
from jobyard.service.statements import Statements
from jobyard_overview.waiting.openings import RunTimes

sql = Statements(__file__)

_UNKNOWN_SECONDS = 1.0


@dataclass
class Workload:
    running: list[Record]
    """In the order in which they started."""
    samples: dict[str, RunTimes]
    arrivals: list[Record]
    """The latest jobs, counted in each third of the time over which they came."""

    @classmethod
    async def read(cls, connection: Connection, catalog: Catalog) -> "Workload":
        app = catalog.app
        rows = await sql.run_times.rows(connection, app=app, types=list(catalog.types))
        return cls(
            await sql.running.rows(connection, app=app),
            {row["type"]: RunTimes(row["seconds"]) for row in rows if row["seconds"]},
            await sql.arrivals.rows(connection, app=app),
        )

    def seconds(self, type: str) -> float:
        """A type that has never ended a job is taken to need twice what its oldest has had."""
        if type in self.samples:
            return self.samples[type].mean
        oldest = next((job["elapsed"] for job in self.running if job["type"] == type), 0)
        return max(2 * oldest, _UNKNOWN_SECONDS)

    def left(self, job: Record) -> float:
        sample = self.samples.get(job["type"]) or RunTimes([0])
        return sample.left(job["elapsed"], job["progress"])

    def steady_rates(self, wanted: Callable[[Record], bool]) -> dict[str, float]:
        """Jobs a second, by type. The quietest third sets the level, so a burst is not taken for a flow."""
        thirds = [0.0, 0.0, 0.0]
        rates: defaultdict[str, float] = defaultdict(float)
        for row in filter(wanted, self.arrivals):
            thirds[row["third"]] += row["per_second"]
            rates[row["type"]] += row["per_second"]
        steady_share = min(1, 4 * min(thirds) / sum(thirds)) if rates else 0
        return {type: rate * steady_share for type, rate in rates.items()}

    def running_by(self, column: str) -> Counter[str]:
        return Counter(job[column] for job in self.running)
