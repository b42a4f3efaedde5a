"""The drain of a backlog that stands in lanes, beside that of plain jobs."""

from collections.abc import Mapping
from itertools import pairwise
from statistics import median

from tests.benchmarks.contender import Contender
from tests.benchmarks.drain import Drain
from tests.benchmarks.jobyard_app import app, ledger, nothing
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import Site

LEAST_SHARE = 0.5


def in_lanes(lanes: int) -> Contender:
    setting = f"{lanes} slots, {lanes} lanes"
    return Contender("Jobyard", setting, lambda site: _InLanes(site, lanes).running())


class _InLanes(Jobyard):
    def __init__(self, site: Site, lanes: int) -> None:
        super().__init__(site, slots=lanes)
        self._lanes = lanes

    async def enqueue_many(self, jobs: int) -> None:
        lanes = [nothing.options(queue=ledger.name, key=str(key)) for key in range(self._lanes)]
        await app.enqueue_many(lanes[number % self._lanes].prepare() for number in range(jobs))

    async def verify(self, started: set[int]) -> None:
        await super().verify(started)
        starts = self.site.starts.by_job()
        lanes = await self.site.database.fetch(
            "SELECT key, array_agg(id ORDER BY id) FROM jobyard.jobs WHERE queue = $1 GROUP BY key",
            ledger.name,
        )
        if len(lanes) != min(self._lanes, len(started)):
            raise BrokenRun(f"the jobs ran in {len(lanes):,} lanes, not {self._lanes:,}")
        for key, ids in lanes:
            if any(starts[earlier] > starts[later] for earlier, later in pairwise(ids)):
                raise BrokenRun(f"lane {key} ran out of order")


def lanes_report(runs: Mapping[Contender, list[Drain]]) -> str:
    """The plain jobs come first in `runs`."""
    rates = {contender: [run.until_published for run in drains] for contender, drains in runs.items()}
    plain = next(iter(rates))
    rows = []
    for contender, each in rates.items():
        share = median(each) / median(rates[plain])
        target = "" if contender is plain else f"at least {LEAST_SHARE}: {verdict(share >= LEAST_SHARE)}"
        rate, spread = f"{median(each):,.0f}", f"{min(each):,.0f} to {max(each):,.0f}"
        rows.append((contender.setting, rate, spread, f"{share:.2f}", target))
    title = f"Lanes: one worker process drains {runs[plain][0].jobs:,} jobs that do nothing."
    return table(title, ("Setting", "Jobs/s", "Range", "Of plain jobs", "Target"), rows)
