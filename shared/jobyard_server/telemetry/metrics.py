"""Counters, histograms and gauges as plain numbers, which Prometheus and OTLP read when they need them.

The SDK's instruments take microseconds for each value, and a scheduler has several values for every job.
Labels hold only declared names and Jobyard's own words: never a tenant, a key or a caller's other text.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

Labels = tuple[str, ...]

REQUEST_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
JOB_SECONDS = (*REQUEST_SECONDS[2:], 30.0, 60.0, 150.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0)


class Metric:
    def __init__(self, name: str, unit: str, meaning: str, *labels: str) -> None:
        self.name, self.unit, self.meaning, self.labels = name, unit, meaning, labels


class Reading(NamedTuple):
    metric: Metric
    points: Mapping[Labels, Any]
    """Numbers, or for a histogram, lists of each bucket's count and then the sum."""


class Gauge(Metric):
    def at(self, points: Mapping[Labels, float]) -> Reading:
        return Reading(self, points)


class Counter(Metric):
    def __init__(self, name: str, unit: str, meaning: str, *labels: str) -> None:
        super().__init__(name, unit, meaning, *labels)
        self._totals: defaultdict[Labels, int] = defaultdict(int)
        _RECORDED.append(self)

    def add(self, labels: Labels, amount: int = 1) -> None:
        self._totals[labels] += amount

    def read(self) -> Reading:
        return Reading(self, self._totals.copy())


class Histogram(Metric):
    def __init__(self, name: str, bounds: tuple[float, ...], meaning: str, *labels: str) -> None:
        super().__init__(name, "s", meaning, *labels)
        self.bounds = bounds
        self._series: defaultdict[Labels, list[float]] = defaultdict(lambda: [0] * (len(bounds) + 2))
        _RECORDED.append(self)

    def record(self, labels: Labels, seconds: float) -> None:
        series = self._series[labels]
        series[bisect_left(self.bounds, seconds)] += 1
        series[-1] += seconds

    def record_all(self, labels: Labels, values: Iterable[float]) -> None:
        series, bounds, total = self._series[labels], self.bounds, 0.0
        for seconds in values:
            series[bisect_left(bounds, seconds)] += 1
            total += seconds
        series[-1] += total

    def read(self) -> Reading:
        return Reading(self, {labels: series.copy() for labels, series in self._series.copy().items()})


_RECORDED: list[Counter | Histogram] = []


def recorded() -> list[Reading]:
    """This process's counters and histograms. Any thread may call it, since each copy is atomic."""
    return [metric.read() for metric in _RECORDED]
