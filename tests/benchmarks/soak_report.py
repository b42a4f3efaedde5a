"""What a soak's figures say."""

from tests.benchmarks.report import table
from tests.benchmarks.results import Result, Side, at_most
from tests.benchmarks.soak import Soak

MOST_GROWTH, MOST_MEMORY_GROWTH = 1.5, 1.1
LEAST_SHARE_OF_RATE = 0.98


def soak_report(soak: Soak) -> str:
    services = list(soak.minutes[0].end.memory)
    rows = [
        (
            str(number),
            f"{minute.end.enqueue_rate:,.0f}",
            f"{minute.p50 * 1000:,.1f}",
            f"{minute.p99 * 1000:,.1f}",
            f"{minute.mean_backlog:,.0f}",
            f"{minute.end.kept:,}",
            f"{minute.end.database_bytes / 1e6:,.0f}",
            *(f"{minute.end.memory[name] / 1e6:.0f}" for name in services),
        )
        for number, minute in enumerate(soak.minutes, 1)
    ]
    title = (
        f"Soak: {soak.rate:,.0f} jobs/s are due, half of a peak of {soak.peak:,.0f}, and "
        f"{_reached(soak):,.0f} were enqueued.\n"
        f"Retention deleted {soak.deleted:,} of {soak.jobs:,}. A line is {soak.minute_seconds} s; "
        "latency runs from when a job was due to be enqueued."
    )
    head = ("Minute", "Enqueued/s", "p50 ms", "p99 ms", "Mean backlog", "Finished kept", "Database MB")
    return table(title, (*head, *(f"{name} MB" for name in services)), rows)


def soak_results(soak: Soak) -> list[Result]:
    first, last = soak.minutes[0], soak.minutes[-1]
    before, after = first.end.memory, last.end.memory
    # NATS is in the soak's own table, but is not one of Jobyard's services.
    service = max(before.keys() - {"NATS"}, key=lambda name: after[name] / before[name])
    memory = after[service] / 1e6, before[service] / 1e6
    return [
        _change(soak, "p50 latency", "ms", last.p50 * 1000, first.p50 * 1000, MOST_GROWTH),
        _change(soak, "p99 latency", "ms", last.p99 * 1000, first.p99 * 1000, MOST_GROWTH),
        _change(soak, f"memory that grew most ({service})", "MB", *memory, MOST_MEMORY_GROWTH),
    ]


def snapshot_results(soak: Soak) -> list[Result]:
    first, last = soak.minutes[0], soak.minutes[-1]
    return [
        _change(
            soak, "backlog under an old snapshot", "jobs", last.mean_backlog, first.mean_backlog, MOST_GROWTH
        )
    ]


def _change(soak: Soak, what: str, unit: str, last: float, first: float, most: float) -> Result:
    work = f"{soak.rate:,.0f} jobs/s for {len(soak.minutes) * soak.minute_seconds / 60:.3g} min: {what}"
    reached = _reached(soak)
    fault = f"reached {reached:,.0f} jobs/s" if reached < LEAST_SHARE_OF_RATE * soak.rate else None
    return Result(work, unit, Side("last minute", last), Side("first minute", first), at_most(most), fault)


def _reached(soak: Soak) -> float:
    return sum(minute.end.enqueue_rate for minute in soak.minutes) / len(soak.minutes)
