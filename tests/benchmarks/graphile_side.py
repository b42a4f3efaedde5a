"""Graphile Worker, on Node.js, as a contender. It deletes a job that has succeeded, and keeps no history."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cache
from pathlib import Path

from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.site import Site
from tests.support.node import npm_ci

FOLDER = Path(__file__).with_name("graphile")
WORKER = ("node", str(FOLDER / "worker.js"))

_install_once = cache(npm_ci)


def graphile_version() -> str:
    return json.loads((FOLDER / "package.json").read_text())["dependencies"]["graphile-worker"]


def graphile() -> Contender:
    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        _install_once(FOLDER)
        with closing(Processes(site.folder, site.environment)) as processes:
            processes.start_program("migrate", *WORKER, "migrate")
            await processes.finish("migrate")
            yield _Graphile(site, processes)

    return Contender("Graphile Worker", "24 at once, batch 500", install)


class _Graphile(Installation):
    def __init__(self, site: Site, processes: Processes) -> None:
        self.processes = processes
        self._site = site
        self._ids: list[int] = []

    async def enqueue_many(self, jobs: int) -> None:
        self._ids = await self._site.database.fetchval(
            "SELECT array_agg(id) FROM graphile_worker.add_jobs(array_fill("
            """ json_populate_record(NULL::graphile_worker.job_spec, '{"identifier": "nothing"}'),"""
            " ARRAY[$1::integer]))",
            jobs,
        )

    async def start_worker(self) -> None:
        self.processes.start_program("worker", *WORKER, "work")

    async def outcomes_recorded(self) -> bool:
        return await self._site.is_empty("graphile_worker._private_jobs")

    async def verify(self, started: set[int]) -> None:
        if started != set(self._ids):
            raise BrokenRun(f"Graphile Worker started {len(started):,} of {len(self._ids):,} jobs")
