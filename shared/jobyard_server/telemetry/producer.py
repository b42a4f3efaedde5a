"""Readings as OpenTelemetry's data points, for an exporter that pushes them."""

import time
from collections.abc import Callable
from operator import sub
from typing import Any

from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.metrics.export import AggregationTemporality
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from jobyard_server.telemetry.metrics import Counter, Histogram, Labels, Metric, Reading


class Producer(sdk.MetricExporter):
    """Gives an exporter the readings, in place of what the SDK has collected.

    The SDK has `MetricProducer` for this only from 1.46, and apps are often held to an older one.
    """

    def __init__(self, to: sdk.MetricExporter, read: Callable[[], list[Reading]], *, deltas: bool) -> None:
        super().__init__()
        self._to, self._read, self._deltas = to, read, deltas
        self._temporality = AggregationTemporality.DELTA if deltas else AggregationTemporality.CUMULATIVE
        self._since = time.time_ns()
        self._sent: dict[tuple[str, Labels], Any] = {}
        """Only with deltas: the totals at the last export."""

    def export(
        self, metrics_data: sdk.MetricsData, timeout_millis: float = 10_000, **_: Any
    ) -> sdk.MetricExportResult:
        readings = sdk.ResourceMetrics(metrics_data.resource_metrics[0].resource, self._produce(), "")
        return self._to.export(sdk.MetricsData([readings]), timeout_millis=timeout_millis)

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return self._to.force_flush(timeout_millis)

    def shutdown(self, timeout_millis: float = 30_000, **options: Any) -> None:
        self._to.shutdown(timeout_millis, **options)

    def _produce(self) -> list[sdk.ScopeMetrics]:
        readings, now = self._read(), time.time_ns()
        metrics = [
            sdk.Metric(metric.name, metric.meaning, metric.unit, self._data(Reading(metric, points), now))
            for metric, points in readings
            if points
        ]
        if self._deltas:
            self._since = now
            self._sent = {
                (m.name, labels): value for m, points in readings for labels, value in points.items()
            }
        return [sdk.ScopeMetrics(InstrumentationScope("jobyard"), metrics, "")]

    def _data(self, reading: Reading, now: int) -> sdk.Sum | sdk.Gauge | sdk.Histogram:
        metric, points = reading.metric, reading.points.items()
        if isinstance(metric, Histogram):
            return sdk.Histogram([self._buckets(metric, *point, now) for point in points], self._temporality)
        if isinstance(metric, Counter):
            counts = [(labels, total - self._sent.get((metric.name, labels), 0)) for labels, total in points]
            return sdk.Sum([self._number(metric, *count, now) for count in counts], self._temporality, True)
        return sdk.Gauge([self._number(metric, *point, now) for point in points])

    def _number(self, metric: Metric, labels: Labels, value: float, now: int) -> sdk.NumberDataPoint:
        return sdk.NumberDataPoint(_attributes(metric, labels), self._since, now, value)

    def _buckets(
        self, metric: Histogram, labels: Labels, series: list[Any], now: int
    ) -> sdk.HistogramDataPoint:
        sent = self._sent.get((metric.name, labels))
        *counts, total = map(sub, series, sent) if sent else series
        # OTLP leaves out a minimum and maximum that are None, though the SDK's types do not say so.
        unknown: Any = None
        return sdk.HistogramDataPoint(
            _attributes(metric, labels), self._since, now, sum(counts), total, counts, metric.bounds,
            unknown, unknown,
        )  # fmt: skip


def _attributes(metric: Metric, labels: Labels) -> dict[str, str]:
    return dict(zip(metric.labels, labels, strict=True))
