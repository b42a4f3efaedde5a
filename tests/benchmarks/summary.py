"""All saved rows as one table, with where and when each was measured."""

from collections.abc import Mapping, Sequence
from typing import Any

from tests.benchmarks.report import table
from tests.benchmarks.results import Result, Side
from tests.benchmarks.row import Saved


def summary(results: Sequence[Result], saved: Mapping[str, Saved[Any]]) -> str:
    rows = [
        (
            result.work,
            _cell(result, result.ours),
            _cell(result, result.theirs) if result.theirs or not _is_absolute(result) else "",
            "" if result.ratio is None else f"{result.ratio:.2f}",
            str(result.target or ""),
            result.verdict,
        )
        for result in results
    ]
    times = ", ".join(f"{name} {each.at:%Y-%m-%d %H:%M}" for name, each in saved.items())
    title = f"Summary of the saved rows. Measured (UTC): {times}."
    return table(title, ("Work", "Jobyard", "Against", "Ratio", "Target", "Verdict"), rows)


def _is_absolute(result: Result) -> bool:
    return bool(result.target and result.target.is_percent)


def _cell(result: Result, side: Side | None) -> str:
    return f"{result.figure(side)} ({side.name.removeprefix('Jobyard, ')})" if side else "not measured"
