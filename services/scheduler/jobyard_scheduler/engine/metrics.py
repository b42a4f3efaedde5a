"""Counts what a turn has committed, in a few passes over what it gathered anyway."""

import collections
from operator import attrgetter

from jobyard_scheduler.engine.turn import Turn
from jobyard_server.telemetry.metrics import JOB_SECONDS, REQUEST_SECONDS, Counter, Histogram

_EVENTS = Counter("jobyard.job.events", "{event}", "Changes of jobs' states", "app", "type", "event")
_WAITS = Histogram("jobyard.job.wait", JOB_SECONDS, "From when a job was due to its start", "app", "type")
_RUNS = Histogram("jobyard.job.run", JOB_SECONDS, "How long completing attempts took", "app", "type")
_CALLS = Counter(
    "jobyard.flow.calls", "{call}", "Durable calls that flows have stored", "app", "type", "kind"
)
_TURNS = Histogram("jobyard.turn.duration", REQUEST_SECONDS, "Turns, until their commit", "app")

# Prometheus sees no increase in a series that begins at 1, and would miss the first failure after a start.
_FROM_ZERO = ("completed", "failed", "timed_out", "retrying", "lost")

_names = attrgetter("kind", "name", "event")


class TurnMetrics:
    def __init__(self) -> None:
        self._version = -1

    def count(self, turn: Turn, seconds: float) -> None:
        catalog, app = turn.catalog, turn.catalog.app
        _TURNS.record((app,), seconds)
        if catalog.version != self._version:
            self._version = catalog.version
            for type in catalog.types:
                for event in _FROM_ZERO:
                    _EVENTS.add((app, type, event), 0)
        for call in turn.flows.calls.values():
            # A wait for a signal is stored again when it ends.
            if call.finished_at or call.kind != "wait_for":
                _CALLS.add((app, turn.jobs[call.job_id].type, call.kind), 1)
        events = [*map(_names, turn.events), *turn.figures.events_left_out]
        if not events:
            return
        for (kind, name, event), count in collections.Counter(events).items():
            if kind == "job":
                _EVENTS.add((app, name, event), count)
        figures = turn.figures
        for histogram, measured in ((_WAITS, figures.queue_seconds), (_RUNS, figures.run_seconds)):
            for key, values in measured.items():
                # Tasks made through the API can be as many as tenants, so a run counts for its type.
                task = catalog.tasks_by_id.get(int(key[1:])) if key[0] == "#" else None
                if values and (type := task.type if task else key) in catalog.types:
                    histogram.record_all((app, type), values)
