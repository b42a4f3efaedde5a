"""Readings as OpenTelemetry's data points, for an exporter that pushes them."""

import time
from collections.abc import Callable, Iterable
from operator import sub
from typing import Any

from opentelemetry.sdk.metrics import export
from opentelemetry.sdk.metrics.export import AggregationTemporality
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from jobyard_server.telemetry.metrics import Counter, Histogram, Labels, Metric, Reading


class Producer(export.MetricProducer):
    def __init__(self, read: Callable[[], list[Reading]], *, deltas: bool) -> None:
        self._read, self._deltas = read, deltas
        self._temporality = AggregationTemporality.DELTA if deltas else AggregationTemporality.CUMULATIVE
        self._since = time.time_ns()
        self._sent: dict[tuple[str, Labels], Any] = {}
        """Only with deltas: the totals at the last export."""

    def produce(self, timeout_millis: float = 10_000) -> Iterable[export.ScopeMetrics]:
        readings, now = self._read(), time.time_ns()
        metrics = [
            export.Metric(metric.name, metric.meaning, metric.unit, self._data(Reading(metric, points), now))
            for metric, points in readings
            if points
        ]
        if self._deltas:
            self._since = now
            self._sent = {
                (m.name, labels): value for m, points in readings for labels, value in points.items()
            }
        return [export.ScopeMetrics(InstrumentationScope("jobyard"), metrics, "")]

    def _data(self, reading: Reading, now: int) -> export.Sum | export.Gauge | export.Histogram:
        metric, points = reading.metric, reading.points.items()
        if isinstance(metric, Histogram):
            return export.Histogram(
                [self._buckets(metric, *point, now) for point in points], self._temporality
            )
        if isinstance(metric, Counter):
            counts = [(labels, total - self._sent.get((metric.name, labels), 0)) for labels, total in points]
            return export.Sum(
                [self._number(metric, *count, now) for count in counts], self._temporality, True
            )
        return export.Gauge([self._number(metric, *point, now) for point in points])

    def _number(self, metric: Metric, labels: Labels, value: float, now: int) -> export.NumberDataPoint:
        return export.NumberDataPoint(_attributes(metric, labels), self._since, now, value)

    def _buckets(
        self, metric: Histogram, labels: Labels, series: list[Any], now: int
    ) -> export.HistogramDataPoint:
        sent = self._sent.get((metric.name, labels))
        *counts, total = map(sub, series, sent) if sent else series
        # OTLP leaves out a minimum and maximum that are None, though the SDK's types do not say so.
        unknown: Any = None
        return export.HistogramDataPoint(
            _attributes(metric, labels), self._since, now, sum(counts), total, counts, metric.bounds,
            unknown, unknown,
        )  # fmt: skip


def _attributes(metric: Metric, labels: Labels) -> dict[str, str]:
    return dict(zip(metric.labels, labels, strict=True))
