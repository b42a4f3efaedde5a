"""Jobyard as a contender: its four services and NATS, with every default and with events on."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from typing import Any, Self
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
    def install(site: Site) -> AbstractAsyncContextManager[Installation]:
        return Jobyard(site, slots).running()

    return Contender("Jobyard", f"{slots} slots", install, largest_backlog=slots * 1000)


class Jobyard:
    def __init__(self, site: Site, slots: int, target: str = APP) -> None:
        self.site = site
        self._slots, self._target = slots, target
        self._port, self.token = free_port(), secrets.token_hex(16)
        self.url = f"http://{LOOPBACK}:{self._port}"

    @asynccontextmanager
    async def running(self, **variables: str) -> AsyncIterator[Self]:
        """With the app declared, and no executor yet."""
        with LocalNats(self.site.folder / "nats") as nats:
            self.nats_url = nats.url
            environment = {
                "JOBYARD_DATABASE_URL": self.site.url,
                "JOBYARD_NATS_URL": nats.url,
                "JOBYARD_ADMIN_TOKEN": self.token,
                "JOBYARD_URL": self.url,
                "JOBYARD_TOKEN": self.token,
                **self.site.starts.environment,
                **variables,
            }
            self.processes = Processes(self.site.folder, environment)
            with closing(self.processes), patch.dict(os.environ, JOBYARD_NATS_URL=nats.url):
                try:
                    await self._start()
                    yield self
                finally:
                    await app.close()

    async def call(self, method: str, path: str, body: object = None) -> Any:
        async with (
            aiohttp.ClientSession(headers={"Authorization": f"Bearer {self.token}"}) as http,
            http.request(method, f"{self.url}/api/v1{path}", json=body) as response,
        ):
            if not response.ok:
                raise BrokenRun(f"{method} {path}: {await response.text()}")
            return await response.json()

    async def _start(self) -> None:
        await self.processes.run("migrate", "jobyard_cli", "migrate")
        await self._serve("settings-service")
        await self._serve("scheduler")
        await self._serve("overview-api", "--port", str(self._port))
        await self.processes.run("register", "jobyard_cli", "register", self._target)

    async def enqueue_many(self, jobs: int) -> None:
        await app.enqueue_many(nothing.prepare() for _ in range(jobs))

    async def enqueue(self) -> int:
        return (await nothing.enqueue()).id

    async def start_worker(self) -> None:
        await self._serve("executor", self._target, "--slots", str(self._slots))

    async def outcomes_recorded(self) -> bool:
        return await self.site.is_empty("jobyard.live_jobs")

    async def events_published(self) -> bool:
        return await self.site.is_empty("jobyard.outbox")

    async def verify(self, started: set[int]) -> None:
        rows = await self.site.database.fetch(
            "SELECT id FROM jobyard.jobs WHERE app = 'bench' AND state = 'completed'"
        )
        if sorted(row["id"] for row in rows) != sorted(started):
            raise BrokenRun(f"Jobyard recorded {len(rows):,} completions for {len(started):,} started jobs")
        async with Bus(self.nats_url, "benchmark") as bus:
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
