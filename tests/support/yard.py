"""A whole installation for one test. The three shared services run in the test's own event loop."""

import asyncio
import json
import os
from contextlib import suppress
from datetime import timedelta

import aiohttp
import nats
from nats.js.errors import ServiceUnavailableError

from jobyard.bus import Bus
from jobyard.messages.events import STREAM
from jobyard_overview.figures.upkeep import note_rollouts
from jobyard_overview.service import OverviewApi
from jobyard_scheduler.service import Scheduler
from jobyard_server.figures.counting import count_all
from jobyard_settings.service import SettingsService
from tests.support import shop
from tests.support.driver import Driver
from tests.support.processes import Process, free_port
from tests.support.puppet import Puppet
from tests.support.waiting import until

ADMIN_TOKEN = "the-first-admin-token"
ALL_PUBLISHED = (
    "SELECT published = last_position AND NOT EXISTS (SELECT FROM jobyard.outbox) FROM jobyard.event_log_end"
)


def _move(source, target):
    target += source
    source.clear()


class Running:
    """A service in this event loop. It takes the connections in `kept`, and leaves its idle ones there."""

    def __init__(self, service, kept=None):
        self.service, self._kept = service, kept
        if kept:
            _move(kept, service.database._idle)
        self._task = asyncio.create_task(service.run())

    async def ready(self):
        await until(lambda: self._task.done() or not self.service.unready())
        assert not self._task.done(), self._task.result()
        return self

    async def stop(self):
        if isinstance(self.service, Scheduler) and not self._task.done():
            await self.service.drain()
        if self._kept is not None:
            _move(self.service.database._idle, self._kept)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=10)
        assert self._task.cancelled()


class Yard(Driver):
    def __init__(self, database_url, nats_server, folder, monkeypatch):
        super().__init__()
        self.database_url, self.nats, self.folder = database_url, nats_server, folder
        self.lease = timedelta(seconds=15)
        self.expects_faults, self._first_to_start = False, set()
        self.port, self.token = free_port(), ADMIN_TOKEN
        for name, value in {
            "JOBYARD_NATS_URL": nats_server.url,
            "JOBYARD_URL": f"http://127.0.0.1:{self.port}",
            "JOBYARD_TOKEN": ADMIN_TOKEN,
            "SHOP_FOLDER": str(folder),
            # Or asyncpg would make a TLS context for each connection, to a server that has no TLS.
            "PGSSLMODE": "disable",
        }.items():
            monkeypatch.setenv(name, value)

    async def __aenter__(self):
        self._tasks_before = asyncio.all_tasks()
        self.bus = await self.enter_async_context(Bus(self.nats.url, "test"))
        self.http = await self.enter_async_context(aiohttp.ClientSession())
        self.push_async_callback(shop.app.close)
        return self

    async def __aexit__(self, *error):
        await super().__aexit__(*error)
        await until(lambda: not asyncio.all_tasks() - self._tasks_before - {asyncio.current_task()}, 5)

    # Services

    def keep_connections_in(self, database):
        """For `sql`, and for the first service of each kind. One that starts later makes its own."""
        assert database.url == self.database_url
        self.idle, self._first_to_start = database.idle, {SettingsService, Scheduler, OverviewApi}

    async def start_services(self):
        self.settings, self.scheduler, self.api = await asyncio.gather(
            self.start_settings(), self.start_scheduler(), self.start_api()
        )
        await self.register(shop.app)

    async def start_settings(self, admin_token=ADMIN_TOKEN):
        return await self._start(SettingsService(self.database_url, self.nats.url, admin_token))

    async def start_scheduler(self):
        return await self._start(Scheduler(self.database_url, self.nats.url, self.lease))

    async def start_api(self):
        return await self._start(OverviewApi(self.database_url, self.nats.url, None, "127.0.0.1", self.port))

    async def shorten_lease(self, seconds):
        self.lease = timedelta(seconds=seconds)
        await self.restart_scheduler()

    async def restart_scheduler(self):
        await self.scheduler.stop()
        self.scheduler = await self.start_scheduler()

    async def _start(self, service):
        running = Running(service, self.idle[service.name] if type(service) in self._first_to_start else None)
        self._first_to_start.discard(type(service))
        self.push_async_callback(running.stop)
        return await running.ready()

    def process(self, *arguments, probed=True, **variables):
        """`jobyard ARGUMENTS` as a real process."""
        if arguments[0] != "executor":
            variables = {"JOBYARD_DATABASE_URL": self.database_url, **variables}
        process = Process(arguments, os.environ | variables, self.folder, probed)
        self.callback(process.destroy)
        return process

    async def executor(self, *options, target="tests.support.shop:app", **variables):
        return await self.process("executor", target, *options, **variables).ready()

    async def command(self, *arguments, **variables):
        """Runs a command to its end, and returns its exit code and output."""
        process = self.process(*arguments, probed=False, **variables)
        return await process.exit_code(), process.output

    async def puppet(self, app=shop.app, **server):
        puppet = Puppet(self.bus, app, **server)
        await puppet.open()
        return puppet

    # Looking in

    async def override(self, path, **settings):
        return await self.ok("PATCH", f"/apps/shop/{path}/settings", settings)

    async def while_schedulers_are_away(self, span):
        """Moves the tasks' past back, as if this much time went by with no scheduler."""
        await self.scheduler.stop()
        times = ("ticks_from", "next_run_at", "last_end_at", "paused_at", "last_failure_at", "window_from")
        await self.sql(
            f"UPDATE jobyard.task_states SET {', '.join(f'{t} = {t} - $1::interval' for t in times)}", span
        )
        await self.sql("UPDATE jobyard.task_tallies SET ended_at = ended_at - $1::interval", span)
        self.scheduler = await self.start_scheduler()

    async def events(self, subject="jobyard.events.>"):
        """All that the stream holds, once all events have been published."""
        await until(lambda: self.sql(ALL_PUBLISHED), 60)
        async with await nats.connect(self.nats.url) as client:

            async def subscribe():
                # A cluster may still be electing its leaders.
                with suppress(ServiceUnavailableError):
                    return await client.jetstream().pull_subscribe(subject, stream=STREAM)

            reader = await until(subscribe)
            left, events = (await reader.consumer_info()).num_pending, []
            while len(events) < left:
                batch = await reader.fetch(min(left - len(events), 500), timeout=10)
                events += [json.loads(message.data) for message in batch]
                for message in batch:
                    await message.ack()
        return events

    async def count(self):
        """Brings the figures up to date, which the API does by itself every few seconds."""
        await count_all(self.api.service.database)
        await note_rollouts(self.api.service.database)

    # The shop's handlers talk through files

    def marks(self, name):
        path = self.folder / f"{name}.marks"
        return path.read_text().splitlines() if path.exists() else []

    async def marked(self, name, times=1):
        await until(lambda: len(self.marks(name)) >= times)
        return self.marks(name)

    def release(self, name):
        (self.folder / f"{name}.released").touch()
