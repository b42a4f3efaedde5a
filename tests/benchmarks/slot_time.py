"""The share of a worker's slot time that is spent inside handlers, while a backlog of short jobs waits."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from tests.benchmarks.contender import Contender
from tests.benchmarks.distance import describe_distance
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table
from tests.benchmarks.rounds import Series
from tests.benchmarks.usage import CpuMeter, describe_cpu

WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class SlotTime:
    busy_share: float
    rate: float
    asked: float
    """The seconds for which the mean job was to sleep."""
    took: float
    """Its seconds in the handler. More than `asked` shows a worker that was too busy to wake it."""
    distance: dict[str, float]
    cpu: dict[str, float]

    def __str__(self) -> str:
        return f"{self.busy_share:.1%} busy, {self.rate:,.0f} jobs/s{describe_cpu(self.cpu)}"


async def measure_slot_time(
    contender: Contender, server_url: str, slots: int, milliseconds: Sequence[int]
) -> SlotTime:
    jobs = len(milliseconds)
    async with contender.installed(server_url, 0) as (site, system):
        until = system.processes.until
        await system.enqueue_sleeps(milliseconds)
        await until("the backlog's events", system.events_published)
        await site.settle()
        await system.start_worker()
        meter = CpuMeter(system.metered())
        await until("every handler to end", partial(site.spans.reach, jobs))
        await until("every outcome", system.outcomes_recorded)
        await until("every event", system.events_published)
        ids, starts, ends = site.spans.read(jobs)
        cpu = meter.per_job_since(starts)
        await system.verify(ids)

    if (most := _most_at_once(starts, ends)) > slots:
        raise BrokenRun(f"{contender} ran {most} handlers at once in {slots} slots")
    # Only while jobs wait: slots that are idle after the last start have nothing to do.
    first, last = sorted(starts)[int(jobs * WARM_UP_SHARE)], max(starts)
    busy = sum(max(0, min(end, last) - max(start, first)) for start, end in zip(starts, ends, strict=True))
    return SlotTime(
        busy_share=busy / slots / (last - first),
        rate=sum(start > first for start in starts) / (last - first),
        asked=statistics.mean(milliseconds) / 1000,
        took=(sum(ends) - sum(starts)) / jobs,
        distance=site.distance.measured,
        cpu=cpu,
    )


def _most_at_once(starts: Sequence[float], ends: Sequence[float]) -> int:
    changes = sorted([*((at, 1) for at in starts), *((at, -1) for at in ends)])
    return max(accumulate(change for _, change in changes))


def slot_time_report(series: list[Series[SlotTime]]) -> str:
    rows = [
        (
            each.system,
            each.setting,
            f"{each.median('busy_share'):.1%}",
            f"{min(each.values('busy_share')):.1%} to {max(each.values('busy_share')):.1%}",
            f"{each.median('rate'):,.0f}",
            f"{each.median('asked') * 1000:.1f}, {each.median('took') * 1000:.1f}",
        )
        for each in series
    ]
    distances = [run.distance for each in series for run in each.runs]
    medians = {
        what: statistics.median(each[what] for each in distances if what in each)
        for what in sorted(set().union(*distances))
    }
    title = (
        "Slot time: handlers sleep, and note their own start and end. The first tenth of the jobs warms up.\n"
        f"Measured before each run: {describe_distance(medians)}."
    )
    return table(title, ("System", "Setting", "In handlers", "Range", "Jobs/s", "ms asked, taken"), rows)
