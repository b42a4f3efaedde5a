"""Jobyard as a contender: its four services and NATS, with every default unless a row says otherwise."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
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
FAILURE_EVENTS = 'events="failures"'


def jobyard(slots: int, job_type: JobType = nothing) -> Contender:
    setting = f"{slots:,} slots" if slots else "the Python client"
    return Contender("Jobyard", setting, lambda site: Jobyard(site, slots, job_type=job_type).running())


def jobyard_with_failure_events(slots: int) -> Contender:
    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        async with _FailureEvents(site, slots).running() as system:
            await system.call("PATCH", "/apps/bench/types/nothing/settings", {"events": "failures"})
            yield system

    return Contender("Jobyard", f"{slots:,} slots, {FAILURE_EVENTS}", install)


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
            self.nats_url, self._nats_pid = await self.site.distance.address("NATS", nats.url), nats.pid
            async with Bus(self.nats_url, "benchmark") as bus:
                await self.site.distance.time_round_trip("NATS", (await bus.client()).flush)
            environment = {
                "JOBYARD_DATABASE_URL": self.site.url,
                "JOBYARD_NATS_URL": self.nats_url,
                "JOBYARD_ADMIN_TOKEN": self.token,
                "JOBYARD_URL": self.url,
                "JOBYARD_TOKEN": self.token,
                **self.site.environment,
                **variables,
            }
            self.processes = Processes(self.site.folder, environment)
            with closing(self.processes), patch.dict(os.environ, JOBYARD_NATS_URL=self.nats_url):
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

    async def enqueue_sleeps(self, milliseconds: Sequence[int]) -> None:
        await app.enqueue_many(self._type.prepare(milliseconds=each) for each in milliseconds)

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
        running = self.processes.running | self.site.distance.proxies.running
        services = {name: process.pid for name, process in running.items()}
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
                raise BrokenRun(f"the stream holds {found:,} {event} events, not {jobs:,}")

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


class _FailureEvents(Jobyard):
    async def verify_events(self, jobs: int, *events: str) -> None:
        await super().verify_events(0, *events)
