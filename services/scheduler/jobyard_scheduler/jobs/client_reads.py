"""Answers what an app's clients ask about its jobs. It reads snapshots, outside any turn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from msgspec import Raw, structs
from nats.aio.msg import Msg

from jobyard import limits
from jobyard.errors import Invalid, NotFound, TooLarge
from jobyard.messages.api import BulkCount, Job, JobQuery, Page
from jobyard.messages.codec import decode, encode
from jobyard.messages.jobs import Accepted, JobFilter, Lookup, Select, Standing, Standings
from jobyard.messages.reading import ReadJob, Retriable, SelectRetriable
from jobyard.names import unknown
from jobyard_server.catalog.catalog import HOW_TO_DECLARE
from jobyard_server.catalog.loading import Catalogs
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements
from jobyard_server.filters import RANK_IN_BULK, Where
from jobyard_server.reading.job_views import JobReader, next_cursor, visible_among
from jobyard_server.situation import Situation

sql = Statements(__file__)

_MOST_SELECTED = 20_000
# As JSON, an id takes up to 16 bytes with its comma.
_MOST_RETRIABLE = limits.MESSAGE_BYTES // 16


@dataclass
class _OwnApp:
    """The subject names the app, whatever the request's filter says."""

    app: str
    sees_all_tenants = True

    def sees_app(self, app: str) -> bool:
        return app == self.app

    def jobs(self) -> Where:
        return Where().one_of("app", [self.app])


class ClientReads:
    def __init__(self, database: Database, catalogs: Catalogs) -> None:
        self._database, self._catalogs = database, catalogs

    async def statuses(self, app: str, message: Msg) -> Standings:
        """For clients that await results."""
        ids = decode(message.data, Lookup).ids
        async with self._database.connection() as connection:
            rows = await sql.statuses.rows(connection, app=app, ids=ids, most_bytes=limits.MESSAGE_BYTES)
        jobs = [
            Standing(job_id, state, app, type, reason, error, queue, key, Raw(result or b"null"))
            for job_id, state, type, reason, error, queue, key, result, _ in rows
            if state
        ]
        return Standings(jobs, answered=len(rows))

    async def job(self, app: str, message: Msg) -> Job:
        job_id = decode(message.data, ReadJob).id
        async with self._reading(app) as reader:
            if not await visible_among(reader.connection, reader.caller, [job_id]):
                raise NotFound(f"app {app} has no job {job_id}")
            return _within_one_message(await reader.whole_jobs([job_id]))[0]

    async def jobs(self, app: str, message: Msg) -> Page[Job]:
        query = structs.replace(decode(message.data, JobQuery, "filter"), app=app)
        async with self._reading(app) as reader:
            ids = await reader.page_and_one(query)
            jobs = _within_one_message(await reader.whole_jobs(ids[: query.limit], limits.MESSAGE_BYTES))
        return Page(jobs, next_cursor(ids, len(jobs)))

    async def count(self, app: str, message: Msg) -> BulkCount:
        wanted = structs.replace(decode(message.data, JobFilter, "filter"), app=app)
        async with self._reading(app) as reader:
            return BulkCount(await reader.count(wanted))

    async def cancelable(self, app: str, message: Msg) -> Accepted:
        request = decode(message.data, Select)
        wanted = structs.replace(request.filter, app=app)
        where = Where().allowing("cancel", wanted).add("id < $below", below=request.below or 2**53)
        async with self._reading(app) as reader:
            ids = reader.situation.matching(reader.connection, where, wanted, "id DESC", _MOST_SELECTED)
            return Accepted([each async for each in ids], [])

    async def retriable(self, app: str, message: Msg) -> Retriable:
        request = decode(message.data, SelectRetriable)
        wanted = structs.replace(request.filter, app=app)
        async with self._reading(app) as reader:
            as_of = request.as_of or reader.situation.now
            where = Where().allowing("retry", wanted).as_of(as_of, "retry")
            where = await reader.situation.narrowed(reader.connection, where, wanted)
            after = dict(zip(("rank", "position", "id"), request.after or (0, 0, 0), strict=True))
            rows = await sql.retriable.filled(where=str(where), rank=RANK_IN_BULK).rows(
                reader.connection, most=_MOST_RETRIABLE, **after, **where.values
            )
        is_full = len(rows) == _MOST_RETRIABLE
        return Retriable([row["id"] for row in rows], as_of, tuple(rows[-1]) if is_full else None)

    @asynccontextmanager
    async def _reading(self, app: str) -> AsyncIterator[JobReader]:
        async with self._database.connection() as connection:
            catalogs = await self._catalogs.current(connection)
        if app not in catalogs:
            raise Invalid(unknown("app", app, catalogs, HOW_TO_DECLARE))
        async with self._database.snapshot() as connection:
            situation = await Situation.read(connection, {app: catalogs[app]})
            yield JobReader(connection, situation, _OwnApp(app))


def _within_one_message(jobs: list[Job]) -> list[Job]:
    """The first jobs that fit. One that does not fit alone loses its oldest attempts, then actions."""
    room = limits.MESSAGE_BYTES
    for count, job in enumerate(jobs):
        room -= len(encode(job)) + 1
        if room < 0 and count:
            return jobs[:count]
        while room < 0:
            if not (job.history or job.actions):
                raise TooLarge(f"job {job.id} is too large for one NATS message: read it over HTTP")
            room += len(encode((job.history or job.actions).pop(0)))
    return jobs
