"""The way of an event: from the outbox into the event log, and from there to JetStream."""

import asyncio

from jobyard.bus import Bus
from jobyard_scheduler.events.old_stream import copy_old_stream
from jobyard_scheduler.events.publisher import Publisher
from jobyard_scheduler.events.recorder import Recorder
from jobyard_scheduler.events.relay import Relay
from jobyard_scheduler.events.retention import expire_events
from jobyard_server.database.pool import Database


def start_event_loops(
    database: Database, bus: Bus, has_events: asyncio.Event, tasks: asyncio.TaskGroup
) -> None:
    """Set `has_events` after a commit that wrote to the outbox."""
    publisher, has_logged = Publisher(bus), asyncio.Event()
    tasks.create_task(publisher.run())
    tasks.create_task(Recorder(database, bus, has_logged).run(has_events))
    tasks.create_task(Relay(database, publisher).run(has_logged))
    tasks.create_task(expire_events(database))
    tasks.create_task(copy_old_stream(database, bus))
