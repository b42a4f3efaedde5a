"""The client's requests over HTTP, where it has no NATS URL. The token says who asks."""

import asyncio
import secrets
from contextlib import suppress

from jobyard.client.batches import Prepared
from jobyard.client.http import Api
from jobyard.errors import NotFound, Unavailable
from jobyard.messages.api import BatchIds, Bulk, BulkCount, NoteBody
from jobyard.messages.codec import as_dict, decode, encode
from jobyard.messages.fields import UNFINISHED
from jobyard.messages.jobs import Accepted, JobFilter, Origin, Standing


class HttpRoute:
    def __init__(self) -> None:
        self._api = Api()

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

    async def retry(self, origin: Origin, job_id: int) -> None:
        await self._api.call("POST", f"/jobs/{job_id}/retry", key=secrets.token_hex(12))

    async def cancel_all(self, origin: Origin, wanted: JobFilter) -> int:
        body = encode(Bulk(action="cancel", filter=as_dict(wanted)))
        answer = await self._api.call("POST", "/jobs/bulk", body, key=secrets.token_hex(12))
        return decode(answer.body, BulkCount).count

    async def standing(self, job_id: int) -> Standing | None:
        with suppress(NotFound):
            return decode((await self._api.call("GET", f"/jobs/{job_id}")).body, Standing)
        return None

    async def ending(self, job_id: int, may_be_unknown: bool) -> Standing:
        return await poll_until_ended(self._api, job_id, may_be_unknown)

    async def close(self) -> None:
        await self._api.close()


async def poll_until_ended(api: Api, job_id: int, may_be_unknown: bool = False) -> Standing:
    pause = 0.02
    while True:
        try:
            standing = decode((await api.call("GET", f"/jobs/{job_id}")).body, Standing)
            if standing.state not in UNFINISHED:
                return standing
        except Unavailable:
            pass
        except NotFound:
            if not may_be_unknown:
                raise
        await asyncio.sleep(pause := min(pause * 1.5, 1))
