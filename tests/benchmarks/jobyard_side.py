"""Jobyard as a contender: its four services and NATS, with every default and with events on."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from typing import Any, Self
from unittest.mock import patch

import aiohttp
from nats.js.api import StreamState

from jobyard import JobType
from jobyard.bus import Bus
from jobyard.messages.events import STREAM, event_subject
from jobyard_cli.dev.nats import LocalNats
from jobyard_cli.dev.ports import LOOPBACK, free_port
from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.jobyard_app import app, nothing, plain
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.site import Site
from tests.support.yard import ALL_PUBLISHED

APP = "tests.benchmarks.jobyard_app:app"


def jobyard(slots: int, job_type: JobType = nothing) -> Contender:
    def install(site: Site) -> AbstractAsyncContextManager[Installation]:
        return Jobyard(site, slots, job_type=job_type).running()

    return Contender("Jobyard", f"{slots:,} slots" if slots else "the Python client", install)


class Jobyard(Installation):
    def __init__(self, site: Site, slots: int, target: str = APP, job_type: JobType = nothing) -> None:
        self.site = site
        self._slots, self._target, self._type = slots, target, job_type
        self._port, self.token = free_port(), secrets.token_hex(16)
        self.url = f"http://{LOOPBACK}:{self._port}"

    @asynccontextmanager
    async def running(self, **variables: str) -> AsyncIterator[Self]:
        """With the app declared, and no executor yet."""
        with LocalNats(self.site.folder / "nats") as nats:
            self.nats_url, self._nats_pid = nats.url, nats.pid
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
        await asyncio.gather(
            self.serve("settings-service"),
            self.serve("scheduler"),
            self.serve("overview-api", "--port", str(self._port)),
        )
        await self.processes.run("register", "jobyard_cli", "register", self._target)

    async def enqueue_many(self, jobs: int) -> None:
        await app.enqueue_many(self._type.prepare(number=number) for number in range(jobs))

    async def enqueue(self) -> int:
        return (await self._type.enqueue()).id

    async def start_worker(self) -> None:
        await self.serve("executor", self._target, "--slots", str(self._slots))
        if self._type is plain:
            # The executor starts its child processes only once it has jobs for them.
            await self.processes.until("the first handler", self.site.starts.begun)

    async def outcomes_recorded(self) -> bool:
        return await self.site.is_empty("jobyard.live_jobs")

    async def events_published(self) -> bool:
        return await self.site.database.fetchval(ALL_PUBLISHED)

    def metered(self) -> dict[str, int]:
        services = {name: process.pid for name, process in self.processes.running.items()}
        return services | {"PostgreSQL": self.site.postgres_pid, "NATS": self._nats_pid}

    async def verify(self, started: set[int]) -> None:
        completed = await self.ids("completed")
        if sorted(completed) != sorted(started):
            raise BrokenRun(
                f"Jobyard recorded {len(completed):,} completions for {len(started):,} started jobs"
            )
        await self.verify_events(len(started), "queued", "started", "completed")

    async def verify_waiting(self, jobs: int) -> None:
        if (stored := len(await self.ids("waiting"))) != jobs:
            raise BrokenRun(f"Jobyard stored {stored:,} of {jobs:,} jobs")
        await self.verify_events(jobs, "queued")

    async def verify_events(self, jobs: int, *events: str) -> None:
        counts = (await self.stream()).subjects or {}
        for event in events:
            found = counts.get(event_subject("bench", "job", self._type.name, event), 0)
            if found != jobs:
                raise BrokenRun(f"the stream holds {found:,} {event} events for {jobs:,} jobs")

    async def ids(self, state: str) -> list[int]:
        return await self.site.database.fetchval(
            "SELECT array(SELECT id FROM jobyard.jobs WHERE app = 'bench' AND type = $1 AND state = $2)",
            self._type.name,
            state,
        )

    async def stream(self) -> StreamState:
        async with Bus(self.nats_url, "benchmark") as bus:
            jetstream = (await bus.client()).jetstream()
            return (await jetstream.stream_info(STREAM, subjects_filter=event_subject(kind="job"))).state

    async def serve(self, service: str, *arguments: str) -> None:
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
