"""The client's requests over NATS."""

import secrets
from array import array
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

from msgspec import Raw

from jobyard.bus import Bus
from jobyard.client.batches import Prepared
from jobyard.client.bulk import act_in_batches
from jobyard.client.endings import Endings
from jobyard.client.route import Settled
from jobyard.client.window import Window
from jobyard.errors import NotFound
from jobyard.messages import subjects
from jobyard.messages.api import BulkCount, Job, JobQuery, Page
from jobyard.messages.codec import encode
from jobyard.messages.commands import Act, ActInBulk, Signal
from jobyard.messages.jobs import Accepted, Enqueue, JobFilter, Lookup, Origin, Select, Standing, Standings
from jobyard.messages.reading import ReadJob, Retriable, SelectRetriable

T = TypeVar("T")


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

    async def put_in_line(
        self, origin: Origin, job_id: int, verb: Literal["retry", "start"], from_step: str | None
    ) -> None:
        key = secrets.token_hex(12)
        await self._ask("command", Act(origin=origin, key=key, verb=verb, job_id=job_id, from_step=from_step))

    async def signal(self, origin: Origin, job_id: int, name: str, value: bytes, key: str) -> None:
        await self._ask("command", Signal(origin=origin, key=key, job_id=job_id, name=name, value=Raw(value)))

    async def cancel_all(self, origin: Origin, wanted: JobFilter) -> int:
        """Newest first, so that no job moves up in its lane and starts between two batches."""
        command = ActInBulk(origin=origin, key="-", verb="cancel", job_ids=[]).within(wanted)
        count, below = 0, None
        while ids := (await self._search("select", Select(filter=wanted, below=below), Accepted)).ids:
            below = ids[-1]
            count += await act_in_batches(command, ids[::-1], partial(self._ask, "command"))
        return count

    async def retry_all(self, origin: Origin, wanted: JobFilter) -> int:
        """Oldest first, so that jobs rejoin their lanes in order, and after their dependencies."""
        chosen = await self._search("retriable", SelectRetriable(filter=wanted), Retriable)
        ids = array("q", chosen.ids)
        while chosen.next:
            more = SelectRetriable(filter=wanted, as_of=chosen.as_of, after=chosen.next)
            chosen = await self._search("retriable", more, Retriable)
            ids.extend(chosen.ids)
        command = ActInBulk(origin=origin, key="-", verb="retry", job_ids=[], chosen_at=chosen.as_of)
        return await act_in_batches(command.within(wanted), ids, partial(self._ask, "command"))

    async def job(self, job_id: int) -> Job | None:
        with suppress(NotFound):
            return await self._bus.request(subjects.client(self._app, "job"), encode(ReadJob(id=job_id)), Job)
        return None

    async def jobs(self, query: JobQuery) -> Page[Job]:
        return await self._search("jobs", query, Page[Job])

    async def count(self, wanted: JobFilter) -> int:
        return (await self._search("count", wanted, BulkCount)).count

    async def status(self, job_id: int) -> Standing | None:
        answer = await self._bus.request(
            subjects.client(self._app, "lookup"), encode(Lookup(ids=[job_id])), Standings
        )
        return next(iter(answer.jobs), None)

    async def watch(self, job_id: int, until: Settled) -> Standing | None:
        return await self._endings.watch(job_id, until)

    async def close(self) -> None:
        await self._endings.close()
        await self._bus.close()

    async def _search(self, verb: subjects.ClientVerb, request: object, answer: type[T]) -> T:
        """A search through millions of jobs takes seconds, and asking again would only start it over."""
        subject = subjects.client(self._app, verb)
        return await self._bus.request(subject, encode(request), answer, patience=60, first_wait=10)

    async def _ask(self, verb: subjects.ClientVerb, request: object) -> Accepted:
        return await self._bus.request(subjects.client(self._app, verb), encode(request), Accepted)
