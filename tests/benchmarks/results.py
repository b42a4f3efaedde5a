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
    ratio: float
    is_limit: bool

    def __str__(self) -> str:
        return f"{'at most' if self.is_limit else 'at least'} {self.ratio:g}"


def at_least(ratio: float) -> Target:
    return Target(ratio, is_limit=False)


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
        if self.ratio is None or self.target is None:
            return ""
        if self.fault:
            return f"{verdict(False)}: {self.fault}"
        bound = self.target.ratio
        return verdict(self.ratio <= bound if self.target.is_limit else self.ratio >= bound)

    def figure(self, side: Side) -> str:
        digits = 0 if side.value >= 100 else 1 if side.value >= 10 else 2
        return f"{side.value:,.{digits}f} {self.unit}"


def rates(work: str, series: Sequence[Series[Any]], field: str, peer: str, target: Target | None) -> Result:
    """Jobyard and a peer, each at its fastest setting."""

    def side(system: str) -> Side | None:
        best = fastest(series, system, field)
        return best and Side(f"{system}, {best.setting}", best.median(field))

    return Result(work, "jobs/s", side("Jobyard"), side(peer), target)
