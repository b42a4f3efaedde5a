"""Every way in which a job, or a batch of them, can come in. Each route takes jobs as they are in JSON."""

import asyncio
import json
import os
import secrets
from unittest.mock import patch

import asyncpg
import pytest

from jobyard.errors import Full, Invalid
from jobyard.messages import subjects
from jobyard.messages.jobs import Accepted
from jobyard_cli.main import jobyard
from tests.limits.handlers import new_app
from tests.support.waiting import until

_LONGEST_ARGUMENT = 128 * 1024
"""That Linux passes to a command."""
KIB, MIB = 2**10, 2**20
# A sender on NATS is stopped by the server's own limit first.
OR_NATS = "|NATS server's limit"


def past(limit):
    return limit + 1, 10 * limit


def wide(chance, length):
    """Four bytes each, and too random for PostgreSQL to compress them in an index."""
    return "".join(map(chr, chance.choices(range(0x20000, 0x2A000), k=length)))


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def job(args=None, **options):
    return {"app": "sizes", "type": "take", "args": args or {}, **options}


def _options(job):
    return {name: value for name, value in job.items() if name not in ("app", "type", "args")}


class Routes:
    def __init__(self, yard, connection):
        self.yard, self.connection = yard, connection
        self.over_nats, self.over_http = new_app(), new_app()
        yard.push_async_callback(self.over_nats.close)
        yard.push_async_callback(self.over_http.close)
        self.clients = [self.client_over_nats, self.client_over_http, self.client_in_transaction]
        self.by_name = [self.nats, self.http, self.sql, self.command_line]
        self.all = self.clients + self.by_name

    async def newest(self):
        return await self.connection.fetchval("SELECT coalesce(max(id), 0) FROM jobyard.all_jobs")

    async def stored(self, route, given):
        """The id of the last job that this made."""
        before = await self.newest()
        await route(given)

        async def new():
            return (newest := await self.newest()) > before and newest

        return await until(new)

    async def admitted(self):
        await until(lambda: self.connection.fetchval("SELECT count(*) = 0 FROM jobyard.inbox"), 120)

    async def refused(self, route, given, naming, kind=Invalid):
        before = await self.newest()
        with pytest.raises((kind, asyncpg.PostgresError), match=naming):
            await route(given)
        assert await self.newest() == before, route

    async def client_over_nats(self, job):
        await self.over_nats.types["take"].options(**_options(job)).enqueue(**job["args"])

    async def client_over_http(self, job):
        with patch.dict(os.environ, JOBYARD_NATS_URL=""):
            await self.over_http.types["take"].options(**_options(job)).enqueue(**job["args"])

    async def client_in_transaction(self, job):
        async with self.connection.transaction():
            await self.client_over_nats(job | {"conn": self.connection})

    async def nats(self, job):
        await self.nats_batch([job])

    async def nats_batch(self, jobs):
        await self.ask(jobs[0]["app"], "enqueue", {"jobs": jobs})

    async def ask(self, app, verb, fields):
        origin = {"caller": "nats:sizes", "started_by": "nats:sizes"}
        request = compact({"origin": origin, "key": secrets.token_hex(8), **fields}).encode()
        await self.yard.bus.request(subjects.client(app, verb), request, Accepted)

    async def http(self, job):
        await self.post("/jobs", job)

    async def task(self, job):
        task = {"name": secrets.token_hex(4), "type": job["type"], "args": job["args"], "every": "1d"}
        await self.post(f"/apps/{job['app']}/tasks", task | _options(job))

    async def post(self, path, body, **headers):
        """`body` may be bytes, or a stream of them."""
        url = f"{os.environ['JOBYARD_URL']}/api/v1{path}"
        headers["Authorization"] = f"Bearer {os.environ['JOBYARD_TOKEN']}"
        data = compact(body).encode() if isinstance(body, dict) else body
        async with self.yard.http.post(url, data=data, headers=headers) as response:
            if response.status >= 300:
                assert response.status in (400, 404, 413, 422, 429), await response.text()
                refusal = Full if response.status == 429 else Invalid
                raise refusal((await response.json(content_type=None))["detail"])

    async def sql(self, job):
        values = job["app"], job["type"], compact(job["args"]), compact(_options(job))
        await self.connection.execute("SELECT jobyard.enqueue($1, $2, $3, $4)", *values)

    async def command_line(self, job):
        args, file = compact(job["args"]), self.yard.folder / f"{secrets.token_hex(4)}.jsonl"
        file.write_text(args)
        given = ("--args", args) if len(args.encode()) < _LONGEST_ARGUMENT else ("--from", file, "--again")
        await self.command("enqueue", job["app"], job["type"], *given, "--options", compact(_options(job)))

    async def command(self, *words):
        """In this process, which saves starting Python each time."""
        await asyncio.to_thread(jobyard.main, list(map(str, words)), standalone_mode=False)
