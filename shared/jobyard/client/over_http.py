"""The client's requests over HTTP, where it has no NATS URL. The token says who asks."""

import asyncio
import secrets
from contextlib import suppress
from typing import Literal, TypeVar
from urllib.parse import quote, urlencode

from jobyard.client.batches import Prepared
from jobyard.client.http import Api
from jobyard.client.route import Settled
from jobyard.client.window import Window
from jobyard.errors import NotFound, Unavailable
from jobyard.messages.api import BatchIds, Bulk, BulkCount, Job, JobQuery, NoteBody, Page
from jobyard.messages.codec import as_dict, decode, encode
from jobyard.messages.commands import BulkVerb
from jobyard.messages.jobs import Accepted, JobFilter, Origin, Standing

T = TypeVar("T")


class HttpRoute:
    def __init__(self) -> None:
        self._api = Api()
        # Each takes a connection, and a wait for one of aiohttp's 100 would count as the API's silence.
        self.window = Window(most_requests=64)

    async def enqueue(self, origin: Origin, jobs: list[Prepared]) -> Accepted:
        key = secrets.token_hex(12)
        if len(jobs) == 1:
            answer = await self._api.call(
                "POST", "/jobs", jobs[0].json, key=key, headers={"Request-Key": key}
            )
            return Accepted([decode(answer.body, Standing).id], [0] if answer.status == 200 else [])
        body = b'{"jobs":[%b]}' % b",".join(job.json for job in jobs)
        return Accepted(
            decode((await self._api.call("POST", "/jobs/batch", body, key=key)).body, BatchIds).ids, []
        )

    async def cancel(self, origin: Origin, job_id: int, note: str | None) -> None:
        await self._api.call(
            "POST", f"/jobs/{job_id}/cancel", encode(NoteBody(note=note)), key=secrets.token_hex(12)
        )

    async def put_in_line(
        self, origin: Origin, job_id: int, verb: Literal["retry", "start"], from_step: str | None
    ) -> None:
        query = f"?{urlencode({'from_step': from_step})}" if from_step else ""
        await self._api.call("POST", f"/jobs/{job_id}/{verb}{query}", key=secrets.token_hex(12))

    async def signal(self, origin: Origin, job_id: int, name: str, value: bytes, key: str) -> None:
        path = f"/jobs/{job_id}/signals/{quote(name, safe='')}"
        await self._api.call("POST", path, b'{"value":%b}' % value, key=key)

    async def cancel_all(self, origin: Origin, wanted: JobFilter) -> int:
        return await self._act_in_bulk("cancel", wanted)

    async def retry_all(self, origin: Origin, wanted: JobFilter) -> int:
        return await self._act_in_bulk("retry", wanted)

    async def job(self, job_id: int) -> Job | None:
        return await _read_job(self._api, job_id, Job)

    async def jobs(self, query: JobQuery) -> Page[Job]:
        return decode((await self._api.call("GET", f"/jobs?{_query_string(query)}")).body, Page[Job])

    async def count(self, wanted: JobFilter) -> int:
        answer = await self._api.call("GET", f"/jobs/count?{_query_string(wanted)}")
        return decode(answer.body, BulkCount).count

    async def status(self, job_id: int) -> Standing | None:
        return await _read_job(self._api, job_id, Standing)

    async def watch(self, job_id: int, until: Settled) -> Standing | None:
        return await poll(self._api, job_id, until)

    async def close(self) -> None:
        await self._api.close()

    async def _act_in_bulk(self, action: BulkVerb, wanted: JobFilter) -> int:
        body = encode(Bulk(action=action, filter=as_dict(wanted)))
        answer = await self._api.call("POST", "/jobs/bulk", body, key=secrets.token_hex(12))
        return decode(answer.body, BulkCount).count


async def poll(api: Api, job_id: int, until: Settled) -> Standing | None:
    pause = 0.02
    while True:
        with suppress(Unavailable):
            if until(status := await _read_job(api, job_id, Standing)):
                return status
        await asyncio.sleep(pause := min(pause * 1.5, 1))


async def _read_job(api: Api, job_id: int, kind: type[T]) -> T | None:
    with suppress(NotFound):
        return decode((await api.call("GET", f"/jobs/{job_id}")).body, kind)
    return None


def _query_string(wanted: JobFilter) -> str:
    given = as_dict(wanted) | ({"state": ",".join(wanted.states)} if wanted.states else {})
    spelled = {
        name: str(value).lower() if isinstance(value, bool) else value for name, value in given.items()
    }
    return urlencode(spelled, doseq=True)
