"""Repeats measurements in turns."""

import statistics
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Generic, TypeVar

import click

Case = TypeVar("Case")
Figure = TypeVar("Figure")


@dataclass(frozen=True)
class Series(Generic[Figure]):
    """The runs of one system with one choice of settings."""

    system: str
    setting: str
    runs: list[Figure]

    def values(self, field: str) -> list[float]:
        return [getattr(run, field) for run in self.runs]

    def median(self, field: str) -> float:
        return statistics.median(self.values(field))


def fastest(series: Sequence[Series[Figure]], system: str, rate: str) -> Series[Figure] | None:
    own = [each for each in series if each.system == system]
    return max(own, key=lambda each: each.median(rate), default=None)


async def repeated(
    cases: Sequence[Case], repeats: int, measure: Callable[[Case], Awaitable[Figure]]
) -> dict[Case, list[Figure]]:
    """Round after round of every case, so that a slow spell of the machine falls on all alike."""
    figures: dict[Case, list[Figure]] = {case: [] for case in cases}
    for round_, case in product(range(1, repeats + 1), cases):
        figures[case].append(await measure(case))
        click.echo(f"  round {round_} of {repeats}, {case}: {figures[case][-1]}", err=True)
    return figures
