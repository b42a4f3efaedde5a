"""The client's requests over NATS."""

import secrets
from typing import Any

from msgspec import Raw

from jobyard import limits
from jobyard.bus import Bus
from jobyard.client.batches import Prepared
from jobyard.client.client import Settled
from jobyard.client.endings import Endings
from jobyard.client.window import Window
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.commands import Act, ActInBulk
from jobyard.messages.jobs import Accepted, Enqueue, JobFilter, Lookup, Origin, Select, Standing, Standings


class NatsRoute:
    def __init__(self, app: str, url: str) -> None:
        self._app = app
        self.window = Window(most_requests=1_024)
        self._bus = Bus(url, f"jobyard client of {app}", subjects.inbox(app))
        self._endings = Endings(self._bus, app)

    async def enqueue(self, origin: Origin, jobs: list[Prepared]) -> Accepted:
        encoded: list[Any] = [Raw(job.json) for job in jobs]
        request = Enqueue(origin=origin, key=secrets.token_hex(12), jobs=encoded)
        return await self._bus.request(subjects.client(jobs[0].app, "enqueue"), encode(request), Accepted)

    async def cancel(self, origin: Origin, job_id: int, note: str | None) -> None:
        await self._ask(
            "command", Act(origin=origin, key=secrets.token_hex(12), verb="cancel", job_id=job_id, note=note)
        )

    async def retry(self, origin: Origin, job_id: int) -> None:
        await self._ask("command", Act(origin=origin, key=secrets.token_hex(12), verb="retry", job_id=job_id))

    async def cancel_all(self, origin: Origin, wanted: JobFilter) -> int:
        """Newest first, so that no job moves up in its lane and starts between two batches."""
        count, below = 0, None
        while ids := (await self._ask("select", Select(filter=wanted, below=below))).ids:
            below = ids[-1]
            for start in range(0, len(ids), limits.PAGE_ROWS):
                batch, key = ids[start : start + limits.PAGE_ROWS], secrets.token_hex(12)
                command = ActInBulk(origin=origin, key=key, verb="cancel", job_ids=batch).within(wanted)
                count += len((await self._ask("command", command)).ids)
        return count

    async def standing(self, job_id: int) -> Standing | None:
        answer = await self._bus.request(
            subjects.client(self._app, "lookup"), encode(Lookup(ids=[job_id])), Standings
        )
        return next(iter(answer.jobs), None)

    async def watch(self, job_id: int, until: Settled) -> Standing | None:
        return await self._endings.watch(job_id, until)

    async def close(self) -> None:
        await self._endings.close()
        await self._bus.close()

    async def _ask(self, verb: subjects.ClientVerb, request: object) -> Accepted:
        return await self._bus.request(subjects.client(self._app, verb), encode(request), Accepted)
