"""Readings in Prometheus's text format, under the names that OpenTelemetry's own translation gives them."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from jobyard_server.telemetry.metrics import Counter, Histogram, Reading


class _Readings(Collector):
    def __init__(self, readings: list[Reading]) -> None:
        self._readings = readings

    def collect(self) -> Iterator[Family]:
        return (_family(reading) for reading in self._readings if reading.points)


def as_text(readings: list[Reading]) -> bytes:
    """With the process's CPU time, memory and open files."""
    return generate_latest() + generate_latest(_Readings(readings))


def _family(reading: Reading) -> Family:
    metric = reading.metric
    name = metric.name.replace(".", "_") + ("_seconds" if metric.unit == "s" else "")
    names = [label.replace(".", "_") for label in metric.labels]
    if isinstance(metric, Histogram):
        histogram = HistogramMetricFamily(name, metric.meaning, labels=names)
        bounds = [*map(str, metric.bounds), "+Inf"]
        for labels, (*counts, total) in reading.points.items():
            histogram.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
        return histogram
    kind = CounterMetricFamily if isinstance(metric, Counter) else GaugeMetricFamily
    family = kind(name, metric.meaning, labels=names)
    for labels, value in reading.points.items():
        family.add_metric(labels, value)
    return family
