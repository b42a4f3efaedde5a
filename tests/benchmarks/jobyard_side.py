"""Jobyard as a contender: its four services and NATS, with every default and with events on."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from unittest.mock import patch

import aiohttp

from jobyard.bus import Bus
from jobyard.messages.events import STREAM, event_subject
from jobyard_cli.dev.nats import LocalNats
from jobyard_cli.dev.ports import LOOPBACK, free_port
from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.jobyard_app import app, nothing
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.site import Site

APP = "tests.benchmarks.jobyard_app:app"


def jobyard(slots: int) -> Contender:
    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        with LocalNats(site.folder / "nats") as nats:
            environment = {
                "JOBYARD_DATABASE_URL": site.url,
                "JOBYARD_NATS_URL": nats.url,
                "JOBYARD_ADMIN_TOKEN": secrets.token_hex(16),
                **site.starts.environment,
            }
            with (
                closing(Processes(site.folder, environment)) as processes,
                patch.dict(os.environ, JOBYARD_NATS_URL=nats.url),
            ):
                system = _Jobyard(site, processes, nats.url, slots)
                try:
                    await system.start()
                    yield system
                finally:
                    await app.close()

    return Contender("Jobyard", f"{slots} slots", install, largest_backlog=slots * 1000)


class _Jobyard:
    def __init__(self, site: Site, processes: Processes, nats_url: str, slots: int) -> None:
        self.processes = processes
        self._site = site
        self._nats_url = nats_url
        self._slots = slots

    async def start(self) -> None:
        await self.processes.run("migrate", "jobyard_cli", "migrate")
        await self._serve("settings-service")
        await self._serve("scheduler")
        await self._serve("overview-api", "--port", str(free_port()))
        await self.processes.run("register", "jobyard_cli", "register", APP)

    async def enqueue_many(self, jobs: int) -> None:
        await app.enqueue_many(nothing.prepare() for _ in range(jobs))

    async def enqueue(self) -> int:
        return (await nothing.enqueue()).id

    async def start_worker(self) -> None:
        await self._serve("executor", APP, "--slots", str(self._slots))

    async def outcomes_recorded(self) -> bool:
        return await self._site.is_empty("jobyard.live_jobs")

    async def events_published(self) -> bool:
        return await self._site.is_empty("jobyard.outbox")

    async def verify(self, started: set[int]) -> None:
        rows = await self._site.database.fetch("SELECT id FROM jobyard.jobs WHERE state = 'completed'")
        if sorted(row["id"] for row in rows) != sorted(started):
            raise BrokenRun(f"Jobyard recorded {len(rows):,} completions for {len(started):,} started jobs")
        async with Bus(self._nats_url, "benchmark") as bus:
            jetstream = (await bus.client()).jetstream()
            stream = await jetstream.stream_info(STREAM, subjects_filter=event_subject(kind="job"))
        counts = stream.state.subjects or {}
        for event in ("queued", "started", "completed"):
            found = counts.get(event_subject("bench", "job", "nothing", event), 0)
            if found != len(started):
                raise BrokenRun(f"the stream holds {found:,} {event} events for {len(started):,} jobs")

    async def _serve(self, service: str, *arguments: str) -> None:
        port = free_port()
        self.processes.start(service, "jobyard_cli", service, *arguments, "--probe-port", str(port))

        async def ready() -> bool:
            try:
                async with http.get(f"http://{LOOPBACK}:{port}/readyz") as response:
                    return response.ok
            except aiohttp.ClientError:
                return False

        async with aiohttp.ClientSession() as http:
            await self.processes.until(f"{service} to be ready", ready)
