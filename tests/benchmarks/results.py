"""A line of the summary: Jobyard's figure, what it is held against, and the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tests.benchmarks.report import verdict
from tests.benchmarks.rounds import Series, fastest


@dataclass(frozen=True)
class Side:
    name: str
    value: float


@dataclass(frozen=True)
class Target:
    bound: float
    is_limit: bool
    is_percent: bool = False
    """It bounds Jobyard's own figure, and not its ratio to the other side's."""

    def __str__(self) -> str:
        return f"{'at most' if self.is_limit else 'at least'} {self.bound:g}{'%' if self.is_percent else ''}"


def at_least(ratio: float) -> Target:
    return Target(ratio, is_limit=False)


def at_least_percent(percent: float) -> Target:
    return Target(percent, is_limit=False, is_percent=True)


def at_most(ratio: float) -> Target:
    return Target(ratio, is_limit=True)


@dataclass(frozen=True)
class Result:
    """A side is None if its system was left out of the run."""

    work: str
    unit: str
    ours: Side | None
    theirs: Side | None
    target: Target | None
    fault: str | None = None
    """Why the target is missed, whatever the ratio."""

    @property
    def ratio(self) -> float | None:
        return self.ours.value / self.theirs.value if self.ours and self.theirs else None

    @property
    def verdict(self) -> str:
        if self.fault:
            return f"{verdict(False)}: {self.fault}"
        if not (self.target and self.ours):
            return ""
        if (value := self.ours.value if self.target.is_percent else self.ratio) is None:
            return ""
        return verdict(value <= self.target.bound if self.target.is_limit else value >= self.target.bound)

    def figure(self, side: Side) -> str:
        digits = 0 if side.value >= 100 else 1 if side.value >= 10 else 2
        return f"{side.value:,.{digits}f} {self.unit}"


def rates(
    work: str,
    series: Sequence[Series[Any]],
    field: str,
    peer: str,
    target: Target | None,
    unit: str = "jobs/s",
) -> Result:
    """Jobyard and a peer, each at its fastest setting."""

    def side(system: str) -> Side | None:
        best = fastest(series, system, field)
        return best and Side(f"{system}, {best.setting}", best.median(field))

    return Result(work, unit, side("Jobyard"), side(peer), target)
