"""Gauges of the whole installation, read from the database at each scrape. Every replica gives the same.

A series that is zero is there all the same, or an autoscaler would not scale down.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable

from asyncpg import Connection

from jobyard.errors import Unavailable
from jobyard.messages.api import Backlog
from jobyard.messages.settings import SYSTEM
from jobyard_overview.backlog import Scope, backlogs
from jobyard_overview.calls import Backend
from jobyard_overview.definition_views import halted_tasks, task_status
from jobyard_server.database.statements import Statements
from jobyard_server.runtime.loops import log_fault
from jobyard_server.situation import Situation
from jobyard_server.telemetry.metrics import Gauge, Labels, Reading

sql = Statements(__file__)

# Within the ten seconds that Prometheus gives a scrape.
_PATIENCE_SECONDS = 8

_BACKLOG = {
    "ready_slots": Gauge(
        "jobyard.ready_slots",
        "{slot}",
        "Slots that jobs could use right now, if servers were there",
        "app",
        "type",
    ),
    "ready_jobs": Gauge(
        "jobyard.ready_jobs", "{job}", "Jobs that could start right now, pollers too", "app", "type"
    ),
    "running_slots": Gauge("jobyard.running_slots", "{slot}", "Slots in use", "app", "type"),
    "running_jobs": Gauge("jobyard.running_jobs", "{job}", "Jobs that run, pollers too", "app", "type"),
    "oldest_ready_seconds": Gauge(
        "jobyard.oldest_ready", "s", "How long the oldest job that could start has waited", "app", "type"
    ),
}
_LANES = Gauge("jobyard.blocked_lanes", "{lane}", "Lanes that wait for a person", "app", "queue")
_TASKS = Gauge("jobyard.tasks", "{task}", "Tasks, by job type and state", "app", "type", "state")
_SERVERS = Gauge(
    "jobyard.servers", "{server}", "Servers, with those lost in the past ten minutes", "app", "state"
)
_SLOTS = Gauge("jobyard.server_slots", "{slot}", "The slots of the servers that take jobs", "app")
_BATCHES = Gauge("jobyard.outbox_batches", "{batch}", "Batches of events that wait to be published", "app")
_OLDEST = Gauge("jobyard.oldest_outbox", "s", "How long the oldest unpublished event has waited", "app")


_Part = Callable[[Connection, Situation], Awaitable[list[Reading]]]


class Gauges:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._reading: dict[tuple[_Part, ...], asyncio.Task[list[Reading]]] = {}

    async def read(self) -> list[Reading]:
        """Leaves out what the database does not give in time. Scrapes that overlap share their reading."""
        health = self._backend.database.health
        # With a full disk, say, reads may still work.
        if health.complaint and not health.needs_check:
            return []
        # Apart, so that a backlog which is slow to count does not hide the rest.
        for parts in ((_backlog,), (_lanes, _tasks, _servers, _outbox)):
            if parts not in self._reading or self._reading[parts].done():
                self._reading[parts] = asyncio.create_task(self._read(parts))
        done, _ = await asyncio.wait(self._reading.values(), timeout=_PATIENCE_SECONDS)
        return [reading for task in done for reading in task.result()]

    async def _read(self, parts: tuple[_Part, ...]) -> list[Reading]:
        try:
            async with self._backend.database.connection() as connection:
                catalogs = await self._backend.catalogs.current(connection)
            async with self._backend.database.snapshot() as connection:
                situation = await Situation.read(connection, catalogs)
                return [reading for part in parts for reading in await part(connection, situation)]
        except Unavailable:
            return []
        except Exception as error:
            log_fault("reading the gauges", error)
            return []


async def _backlog(connection: Connection, situation: Situation) -> list[Reading]:
    found = {(app, type): Backlog() for app, catalog in situation.catalogs.items() for type in catalog.types}
    found |= await backlogs(connection, situation, Scope())
    return [
        gauge.at({labels: getattr(backlog, field) for labels, backlog in found.items()})
        for field, gauge in _BACKLOG.items()
    ]


async def _lanes(connection: Connection, situation: Situation) -> list[Reading]:
    blocked: dict[Labels, int] = {
        (app, queue): 0 for app, catalog in situation.catalogs.items() for queue in catalog.queues
    }
    blocked |= {(app, queue): lanes for app, queue, lanes in await sql.blocked_lanes.rows(connection)}
    return [_LANES.at(blocked)]


async def _tasks(connection: Connection, situation: Situation) -> list[Reading]:
    """By type, because tasks made through the API can be as many as tenants, and named after them."""
    halted = await halted_tasks(connection)
    tasks: Counter[Labels] = Counter(
        (app, task.type, task_status(task, halted.get(task.id)))
        for app, catalog in situation.catalogs.items()
        for task in catalog.tasks.values()
    )
    return [_TASKS.at(tasks)]


async def _servers(connection: Connection, situation: Situation) -> list[Reading]:
    found = {(row["app"], row["state"]): row for row in await sql.servers.rows(connection)}

    def total(app: str, state: str, column: str) -> int:
        return int(found[app, state][column]) if (app, state) in found else 0

    apps, states = situation.catalogs.keys() - {SYSTEM}, ("active", "draining", "lost", "crashed")
    return [
        _SERVERS.at({(app, state): total(app, state, "servers") for app in apps for state in states}),
        _SLOTS.at({(app,): total(app, "active", "slots") for app in apps}),
    ]


async def _outbox(connection: Connection, situation: Situation) -> list[Reading]:
    batches: dict[Labels, float] = {(app,): 0 for app in situation.catalogs}
    ages = batches.copy()
    for row in await sql.outbox.rows(connection):
        batches[row["app"],] = row["batches"]
        ages[row["app"],] = max((situation.now - row["oldest"]).total_seconds(), 0)
    return [_BATCHES.at(batches), _OLDEST.at(ages)]
