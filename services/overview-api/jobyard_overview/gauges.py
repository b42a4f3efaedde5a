"""The backlog as Prometheus gauges."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from jobyard.messages.api import Backlog
from jobyard.service.filters import Where
from jobyard.service.situation import Situation
from jobyard_overview.backlog import backlogs
from jobyard_overview.calls import Backend

_GAUGES = {
    "ready_slots": "Slots that jobs could use right now, if servers were there",
    "ready_jobs": "Jobs that could start right now, pollers too",
    "running_slots": "Slots in use",
    "oldest_ready_seconds": "How long the oldest job that could start has waited",
}


class _Snapshot(Collector):
    def __init__(self, found: dict[tuple[str, str], Backlog]) -> None:
        self._found = found

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, meaning in _GAUGES.items():
            family = GaugeMetricFamily(f"jobyard_{name}", meaning, labels=["app", "type"])
            for labels, backlog in self._found.items():
                family.add_metric(labels, getattr(backlog, name))
            yield family


async def backlog_gauges(backend: Backend) -> bytes:
    async with backend.database.connection() as connection:
        catalogs = await backend.catalogs.current(connection)
    async with backend.database.snapshot() as connection:
        found = await backlogs(connection, await Situation.read(connection, catalogs), Where())
    # A series that is zero must still be there, or an autoscaler would not scale down.
    idle = {(app, type): Backlog() for app, catalog in catalogs.items() for type in catalog.types}
    registry = CollectorRegistry()
    registry.register(_Snapshot(idle | found))
    return generate_latest(registry)
