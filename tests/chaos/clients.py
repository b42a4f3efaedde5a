"""Jobyard's three ways in. What is sent by any of them, and what is answered, goes into the record."""

import asyncio
import json
import os
import random
import secrets
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from unittest.mock import patch
from uuid import uuid4

import asyncpg

from jobyard import limits
from jobyard.bus import Bus
from jobyard.client.batches import Prepared
from jobyard.client.http import Api
from jobyard.client.over_http import HttpRoute
from jobyard.client.over_nats import NatsRoute
from jobyard.errors import Conflict, Unavailable
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.jobs import Lookup, Origin, Standings
from jobyard_server.database.health import OUTAGES
from tests.chaos.mix import MIDDLE_OF_THE_LANE, edit
from tests.chaos.record import ENDINGS, Batch, Told
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN

WAYS = ("nats", "http", "sql")

_ORIGIN = Origin(caller="nats:chaos", started_by="nats:chaos")


class Clients(AsyncExitStack):
    def __init__(self, installation, record):
        super().__init__()
        self._postgres, self._record = installation.postgres, record
        self._runs_new_types = installation.runs_new_types
        self._nats_url = f"nats://127.0.0.1:{installation.clients_nats_link.port}"
        self._url = f"http://127.0.0.1:{installation.api_link.port}"
        with patch.dict(os.environ, JOBYARD_URL=self._url, JOBYARD_TOKEN=ADMIN_TOKEN):
            self._api, self._routes = Api(), {"nats": NatsRoute("chaos", self._nats_url), "http": HttpRoute()}
        self._idle = []
        for each in (self._api, *self._routes.values()):
            self.push_async_callback(each.close)

    async def send(self, way, jobs):
        """The ids, or None if the client gave up."""
        batch = Batch(jobs, time.time())
        self._record.batches.append(batch)
        return await self._send(way, batch, {"batch": str(len(self._record.batches) - 1)})

    async def edit(self, way, document):
        """Sends the document's next version, to be debounced."""
        edits = self._record.edits.setdefault(document, [])
        edits.append(Batch([edit(document, len(edits))], time.time()))
        await self._send(way, edits[-1], {"document": document, "version": str(len(edits) - 1)})

    async def _send(self, way, batch, labels):
        entries = [job | {"labels": labels} for job in batch.jobs]
        with suppress(Unavailable):
            if way == "sql":
                batch.ids = await self._send_by_sql(entries)
            else:
                prepared = [Prepared("chaos", encode(entry), None) for entry in entries]
                batch.ids = (await self._routes[way].enqueue(_ORIGIN, prepared)).ids
            batch.told_at = time.time()
        return batch.ids

    async def accepted(self, way, job):
        """Sends such jobs until one is accepted."""
        return (await until(lambda: self.send(way, [job]), 90))[0]

    async def cancel(self, way, job):
        self._record.cancels[job] = None
        with suppress(Conflict, Unavailable):
            await self._routes[way].cancel(_ORIGIN, job, None)
            self._record.cancels[job] = time.time()

    async def vote(self, way, flow):
        """Sends a flow new votes until three are accepted, and then the signal to go on."""
        sent = self._record.signals[flow] = {}
        with suppress(Conflict):
            while sum(sent.values()) < 3:
                vote = len(sent) + 1
                sent[vote] = False
                sent[vote] = await self._signal(way, flow, "vote", vote)
                await asyncio.sleep(random.uniform(0, 0.3))
            await until(lambda: self._signal(way, flow, "close", 0), 150)

    async def vote_for_unknown_flows(self):
        """A batch may be stored although its sender got no answer, and so no ids to send signals to."""
        page = await self.ask("GET", "/jobs", app="chaos", type="saga", state="waiting")
        unknown = [job["id"] for job in page["items"] if job["id"] not in self._record.signals]
        await asyncio.gather(*(self.vote("http", flow) for flow in unknown))

    async def _signal(self, way, flow, name, value):
        """Whether it is known to be accepted."""
        try:
            if way == "sql":
                async with self._connection() as connection:
                    await connection.execute(
                        "SELECT jobyard.signal($1, $2, $3::text)", flow, name, str(value)
                    )
            else:
                await self._routes[way].signal(_ORIGIN, flow, name, str(value).encode(), uuid4().hex)
        except Unavailable:
            return False
        return True

    async def ending(self, job):
        async def has_ended():
            return (await self.ask("GET", f"/jobs/{job}"))["state"] in ENDINGS

        # This client cannot read what a scheduler of 0.1.0 says of a job.
        if not self._runs_new_types.is_set():
            return await until(has_ended, 90)
        return await self._routes["nats"].watch(job, until=lambda found: found and found.has_ended)

    async def ask(self, method, path, body=None, **query):
        """Over HTTP, until there is an answer."""

        async def answer():
            with suppress(Unavailable):
                return await self._api.call(
                    method, path, body and encode(body), query=query, key=secrets.token_hex()
                )

        return json.loads((await until(answer, 90)).body)

    async def confine_to_the_app(self):
        """From now on `ask` only reads, and its totals leave out the built-in tasks."""
        issued = await self.ask("POST", "/tokens", {"name": "chaos", "role": "viewer", "apps": ["chaos"]})
        with patch.dict(os.environ, JOBYARD_URL=self._url, JOBYARD_TOKEN=issued["token"]):
            self._api = await self.enter_async_context(Api())

    async def look_up(self, jobs):
        async with Bus(self._nats_url, "chaos") as bus:
            while jobs:
                question = encode(Lookup(ids=jobs[: limits.PAGE_ROWS]))
                answer = await bus.request(subjects.client("chaos", "lookup"), question, Standings)
                self._record.told |= {
                    job.id: Told.of(job.state, json.loads(bytes(job.result))) for job in answer.jobs
                }
                jobs = jobs[answer.answered :]

    async def _send_by_sql(self, entries):
        """A batch is two statements of one transaction, so that its ids mingle with those of others."""
        ids = []
        async with self._connection() as connection:
            await connection.execute("BEGIN")
            for part in filter(None, (entries[:MIDDLE_OF_THE_LANE], entries[MIDDLE_OF_THE_LANE:])):
                ids += await connection.fetchval("SELECT jobyard.enqueue_many($1::json)", json.dumps(part))
                await asyncio.sleep(random.uniform(0, 0.01))
            await connection.execute("COMMIT")
        return ids

    @asynccontextmanager
    async def _connection(self):
        """Not through the proxy: these connections are the caller's own, and not Jobyard's to look after."""
        try:
            connection = self._idle.pop() if self._idle else await self._connect()
            yield connection
        except asyncpg.ObjectNotInPrerequisiteStateError as error:
            self._idle.append(connection)
            raise Conflict(str(error)) from None
        except (*OUTAGES, asyncpg.InterfaceError) as error:
            self._idle.clear()
            raise Unavailable(repr(error)) from None
        self._idle.append(connection)

    async def _connect(self):
        connection = await asyncpg.connect(self._postgres.primary.url)
        self.callback(connection.terminate)
        return connection
