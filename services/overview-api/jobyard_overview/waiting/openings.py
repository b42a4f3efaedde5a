"""The arithmetic of a forecast. Times are seconds from now."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from math import inf

_FURTHEST = 10 * 365 * 86400


class RunTimes:
    """How long a type's latest jobs took."""

    def __init__(self, sample: Sequence[float]) -> None:
        self._sorted = sorted(sample)
        self._sums = [0, *accumulate(self._sorted)]
        self.mean = max(self._sums[-1] / len(sample), 0.001)

    def left(self, elapsed: float, progress: float | None, quantile: float | None = None) -> float:
        """By the mean, or a quantile, of the jobs that ran as long. Past them all, by its progress."""
        shorter = bisect_right(self._sorted, elapsed)
        if longer := len(self._sorted) - shorter:
            if quantile is not None:
                return self._sorted[shorter + int(quantile * longer)] - elapsed
            return (self._sums[-1] - self._sums[shorter]) / longer - elapsed
        if progress:
            return elapsed * (1 - progress) / progress
        # The further it is past the usual, the less likely it is to end at once.
        return elapsed - self.mean if elapsed > self.mean else 0


@dataclass
class Flow:
    """Jobs that go first: some as soon as there are slots, and more as time lets them through."""

    at_once: float
    per_second: float
    most: float
    seconds: float
    slots: int = 1

    def jobs_by(self, time: float) -> float:
        return min(self.most, self.at_once + self.per_second * time)


def time_of_room(free_at: Sequence[float], flows: Sequence[Flow], needed: int = 1) -> float:
    """When places that come free at these times, in order, have taken the flows and have `needed` more."""

    def has_room(time: float) -> bool:
        taken = [flow.jobs_by(time) * flow.slots for flow in flows]
        count, work = round(sum(taken)), sum(n * flow.seconds for n, flow in zip(taken, flows, strict=True))
        each = work / sum(taken) if count else inf
        in_time = islice(free_at, min(bisect_right(free_at, time), count + needed))
        return sum((time - free) // each + 1 for free in in_time) >= count + needed

    return _earliest(has_room, free_at[0]) if free_at else inf


def _earliest(holds: Callable[[float], bool], start: float) -> float:
    """To within a thousandth."""
    low = high = start
    while not holds(high):
        if high > _FURTHEST:
            return inf
        low, high = high, max(2 * high, 0.1)
    while high - low > max(high / 1000, 0.001):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def places_free_at(count: int, busy_until: list[float]) -> list[float]:
    """When each place comes free. If too many are busy, the first to end free none."""
    return sorted([0.0] * count + busy_until)[len(busy_until) :]
