"""The client's requests over NATS."""

import secrets
from typing import Any

from msgspec import Raw

from jobyard.bus import Bus
from jobyard.client.batches import Prepared
from jobyard.client.endings import Endings
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.commands import AnyCommand, Cancel, Retry
from jobyard.messages.jobs import Accepted, Enqueue, Origin, Standing


class NatsRoute:
    def __init__(self, app: str, url: str) -> None:
        self._app = app
        self._bus = Bus(url, f"jobyard client of {app}")
        self._endings = Endings(self._bus, app)

    async def enqueue(self, origin: Origin, jobs: list[Prepared]) -> Accepted:
        encoded: list[Any] = [Raw(job.json) for job in jobs]
        request = Enqueue(origin=origin, key=secrets.token_hex(12), jobs=encoded)
        return await self._bus.request(subjects.scheduler(jobs[0].app, "enqueue"), encode(request), Accepted)

    async def cancel(self, origin: Origin, job_id: int, note: str | None) -> None:
        await self._command(Cancel(origin=origin, key=secrets.token_hex(12), job_id=job_id, note=note))

    async def retry(self, origin: Origin, job_id: int) -> None:
        await self._command(Retry(origin=origin, key=secrets.token_hex(12), job_id=job_id))

    async def ending(self, job_id: int, may_be_unknown: bool) -> Standing:
        return await self._endings.of(job_id, may_be_unknown)

    async def close(self) -> None:
        await self._endings.close()
        await self._bus.close()

    async def _command(self, command: AnyCommand) -> None:
        await self._bus.request(subjects.scheduler(self._app, "command"), encode(command), Accepted)
