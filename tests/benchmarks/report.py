"""The figures as Markdown tables."""

from collections.abc import Mapping, Sequence
from statistics import median

from tests.benchmarks.contender import Contender
from tests.benchmarks.drain import Drain
from tests.benchmarks.idle import Idle
from tests.benchmarks.latency import Latency

IDLE_BYTES = 100e6
IDLE_SHARE = 0.02


def drain_report(runs: Mapping[Contender, list[Drain]]) -> str:
    rates = {contender: [run.until_published for run in drains] for contender, drains in runs.items()}
    rows = [
        (
            contender.system,
            contender.setting,
            f"{drains[0].jobs:,}",
            f"{median(rates[contender]):,.0f}",
            f"{min(rates[contender]):,.0f} to {max(rates[contender]):,.0f}",
            f"{median(run.until_recorded for run in drains):,.0f}",
        )
        for contender, drains in runs.items()
    ]
    # In rising order, so that each system's fastest setting is the one that stays.
    best = {each.system: each for each in sorted(rates, key=lambda each: median(rates[each]))}
    lines = [
        f"Best {name}: {median(rates[each]):,.0f} jobs/s ({each.setting})." for name, each in best.items()
    ]
    if len(best) == 2:
        ratio = median(rates[best["Jobyard"]]) / median(rates[best["PgQueuer"]])
        lines.append(f"Jobyard drains {ratio:.2f} times as fast as PgQueuer.")
    title = (
        "Drain: jobs that do nothing, one worker process. The clock runs from the first start\n"
        "until every outcome is recorded and, for Jobyard, every event is published."
    )
    head = ("System", "Setting", "Jobs", "Jobs/s", "Range", "Outcomes only")
    return "\n\n".join([table(title, head, rows), "\n".join(lines)])


def latency_report(runs: Mapping[Contender, list[Latency]], jobs: int) -> str:
    rows = [
        (
            contender.system,
            contender.setting,
            f"{median(run.p50 for run in latencies) * 1000:.2f}",
            f"{median(run.p99 for run in latencies) * 1000:.2f}",
        )
        for contender, latencies in runs.items()
    ]
    title = f"Start latency: {jobs:,} jobs, one at a time, from the call to enqueue until the handler starts."
    return table(title, ("System", "Setting", "p50 ms", "p99 ms"), rows)


def idle_report(services: Mapping[str, Idle], seconds: float) -> str:
    rows = [
        (
            name,
            str(idle.processes),
            f"{idle.resident_bytes / 1e6:.0f}",
            f"{idle.share_of_a_core * 100:.2f}",
            verdict(idle.resident_bytes < IDLE_BYTES and idle.share_of_a_core < IDLE_SHARE),
        )
        for name, idle in services.items()
    ]
    title = (
        f"Idle for {seconds:g} s. The target is under {IDLE_BYTES / 1e6:g} MB and {IDLE_SHARE:.0%} of a core."
    )
    return table(title, ("Service", "Processes", "RSS MB", "% of a core", "Target"), rows)


def subscribing_report(runs: Mapping[tuple[int, tuple[str, ...]], list[float]]) -> str:
    rows = [
        (str(window), ", ".join(events), f"{median(rates):,.0f}") for (window, events), rates in runs.items()
    ]
    return table("One subscriber with an empty loop body.", ("Window", "Events", "Events/s"), rows)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def table(title: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
        for row in (head, ["-" * width for width in widths], *rows)
    ]
    return "\n".join([title, "", *lines])
