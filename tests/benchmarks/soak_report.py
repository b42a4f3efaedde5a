"""What a soak's figures say."""

from collections.abc import Callable

from tests.benchmarks.report import table
from tests.benchmarks.results import Result, Side, at_least, at_most
from tests.benchmarks.soak import Minute, Soak

MOST_P99_GROWTH, MOST_BACKLOG_GROWTH, MOST_MEMORY_GROWTH = 2, 1.5, 1.1


def soak_report(soak: Soak) -> str:
    services = list(soak.minutes[0].end.memory) if soak.minutes else []
    rows = [
        (
            str(number),
            f"{minute.end.enqueue_rate:,.0f}",
            f"{minute.p50 * 1000:,.1f}",
            f"{minute.p99 * 1000:,.1f}",
            f"{minute.mean_backlog:,.0f}",
            f"{minute.end.database_bytes / 1e6:,.0f}",
            *(f"{minute.end.memory[name] / 1e6:.0f}" for name in services),
        )
        for number, minute in enumerate(soak.minutes, 1)
    ]
    stream = f" The stream was full at {soak.stream_bytes / 1e6:,.1f} MB." if soak.stream_bytes else ""
    title = (
        f"Soak: {soak.system} ({soak.setting}) at {soak.rate:,} jobs/s: {soak.fell_behind or 'kept up'}.\n"
        f"Retention deleted {soak.deleted:,} of {soak.jobs:,}.{stream}\n"
        f"A line is {soak.minute_seconds:g} s. Latency runs from when a job was due to be enqueued."
    )
    head = ("Minute", "Enqueued/s", "p50 ms", "p99 ms", "Mean backlog", "Database MB")
    return table(title, (*head, *(f"{name} MB" for name in services)), rows)


def soaks_report(soaks: list[Soak]) -> str:
    return "\n\n".join(map(soak_report, soaks))


def soak_results(soaks: list[Soak]) -> list[Result]:
    by_system = {soak.system: soak for soak in soaks}
    ours, theirs = by_system.get("Jobyard"), by_system.get("PgQueuer")
    # PgQueuer's highest rate is below one that it failed to hold, so reaching that one still counts.
    fault = ours and _why_not_held(ours)
    results = [Result("The highest rate held", "jobs/s", _rate(ours), _rate(theirs), at_least(1), fault)]
    if ours and ours.minutes:
        before, after = ours.minutes[0].end.memory, ours.minutes[-1].end.memory
        # NATS is in the soak's own table, but is not one of Jobyard's services.
        service = max(before.keys() - {"NATS"}, key=lambda name: after[name] / before[name])
        what = f"memory that grew most ({service})"
        results += [
            _change(ours, "p99 latency", "ms", lambda minute: minute.p99 * 1000, MOST_P99_GROWTH),
            _change(ours, what, "MB", lambda minute: minute.end.memory[service] / 1e6, MOST_MEMORY_GROWTH),
        ]
    return results


def snapshot_results(soak: Soak) -> list[Result]:
    what = "backlog under an old snapshot"
    return [_change(soak, what, "jobs", lambda minute: minute.mean_backlog, MOST_BACKLOG_GROWTH)]


def _why_not_held(soak: Soak) -> str | None:
    if soak.fell_behind:
        return soak.fell_behind
    growth = soak.minutes[-1].p99 / soak.minutes[0].p99
    return f"its p99 grew {growth:.1f} times" if growth > MOST_P99_GROWTH else None


def _rate(soak: Soak | None) -> Side | None:
    return soak and Side(f"{soak.system}, {'not held' if _why_not_held(soak) else soak.setting}", soak.rate)


def _change(soak: Soak, what: str, unit: str, value: Callable[[Minute], float], most: float) -> Result:
    work = f"{soak.rate:,} jobs/s for {len(soak.minutes) * soak.minute_seconds / 60:.3g} min: {what}"
    last = first = None
    if soak.minutes:
        last, first = (
            Side("last minute", value(soak.minutes[-1])),
            Side("first minute", value(soak.minutes[0])),
        )
    return Result(work, unit, last, first, at_most(most), soak.fell_behind)
