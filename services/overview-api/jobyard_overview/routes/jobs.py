"""Reading jobs."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import UUID

from jobyard.errors import Malformed, NotFound
from jobyard.messages.api import BulkCount, Explanation, Job, JobQuery, JobSummary, LogEntry, Page, Paging
from jobyard.messages.jobs import JobFilter
from jobyard.names import quoted
from jobyard_overview.access import ANYONE
from jobyard_overview.calls import Call, Routes
from jobyard_overview.waiting.explaining import explain
from jobyard_server.reading import job_search, job_views
from jobyard_server.reading.job_search import Count
from jobyard_server.reading.job_views import JobReader, next_cursor, visible_among
from jobyard_server.situation import Situation

routes = Routes()

MOST_COUNTED = 20_000
"""Counting takes time for each job, and completed ones can be millions. So a page stops here."""


@routes.add("GET", "/jobs", ANYONE)
async def list_jobs(call: Call, query: JobQuery) -> Page[Job]:
    """Newest first. A page of large jobs may be short: read on until `next` is null."""
    async with reading_jobs(call) as reader:
        ids = await reader.page_and_one(query)
        jobs = await reader.whole_jobs(ids[: query.limit])
    return Page(jobs, next_cursor(ids, len(jobs)))


async def list_summaries(call: Call, query: JobQuery) -> Page[JobSummary]:
    """For the dashboard: as `list_jobs`, but without arguments, results and attempts."""
    async with reading_jobs(call) as reader:
        ids = await reader.page_and_one(query)
        jobs = await reader.summaries(ids[: query.limit])
    return Page(jobs, next_cursor(ids, len(jobs)))


async def list_and_count(call: Call, query: JobQuery, count_all: bool) -> tuple[Page[JobSummary], Count]:
    """For the dashboard: as `list_summaries`, with how many jobs match at the same moment."""
    async with reading_jobs(call) as reader:
        where = await reader.situation.narrowed(reader.connection, call.caller.jobs(), query)
        ids = await job_search.newest(reader.connection, where, query, query.limit + 1)
        jobs = await reader.summaries(ids[: query.limit])
        page, count = Page(jobs, next_cursor(ids, len(jobs))), Count(len(jobs))
        if page.next or query.cursor:
            may_be_millions = not query.states or "completed" in query.states
            most = MOST_COUNTED if may_be_millions and not count_all else None
            count = await job_search.count(reader.connection, where, query, most)
    return page, count


@routes.add("GET", "/jobs/count", ANYONE)
async def count_jobs(call: Call, query: JobFilter) -> BulkCount:
    """How many jobs `GET /jobs` would list."""
    async with reading_jobs(call) as reader:
        return BulkCount(await reader.count(query))


@routes.add("GET", "/jobs/{id}", ANYONE)
async def get_job(call: Call) -> Job:
    """By its id or its UUID."""
    return await find_job(call, call.path("id"))


@routes.add("GET", "/jobs/{id}/explain", ANYONE)
async def explain_job(call: Call) -> Explanation:
    """Why it waits, the way out, and when it is expected to start."""
    async with reading_jobs(call) as reader:
        [job] = await reader.summaries([await id_of(reader, call.path("id"))])
        explanation = await explain(reader.connection, reader.situation, call.caller, job)
    if explanation.reason and (outage := call.backend.outages.of_jobs):
        explanation.expected_start, explanation.message = (
            None,
            f"{job.detail.rstrip('.')}. For now, {outage}.",
        )
    return explanation


@routes.add("GET", "/jobs/{id}/log", ANYONE)
async def get_log(call: Call, query: Paging) -> Page[LogEntry]:
    """Oldest line first."""
    position = cursor_number(query, 9)
    async with reading_jobs(call) as reader:
        rows = await job_views.sql.log.rows(
            reader.connection,
            job_id=await id_of(reader, call.path("id")),
            position=position,
            most=query.limit + 1,
        )
    lines = [LogEntry(row["attempt"], row["at"], row["level"], row["logger"], row["message"]) for row in rows]
    return Page(lines[: query.limit], str(rows[-1]["position"]) if len(rows) > query.limit else None)


def cursor_number(query: Paging, most_digits: int) -> int:
    if not re.fullmatch(rf"[0-9]{{1,{most_digits}}}", query.cursor or "0"):
        raise Malformed("cursor: pass the `next` of the page before")
    return int(query.cursor or 0)


async def find_job(call: Call, name: str | int) -> Job:
    async with reading_jobs(call) as reader:
        [job] = await reader.whole_jobs([await id_of(reader, name)])
    return job


async def summaries_of(call: Call, ids: list[int]) -> list[JobSummary]:
    """Of those that still exist and that the caller may see."""
    if not ids:
        return []
    async with reading_jobs(call) as reader:
        return await reader.summaries(list(await visible_among(reader.connection, call.caller, ids)))


@asynccontextmanager
async def reading_jobs(call: Call) -> AsyncIterator[JobReader]:
    catalogs = await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        yield JobReader(connection, await Situation.read(connection, catalogs), call.caller)


async def id_of(reader: JobReader, name: str | int) -> int:
    where, job_id = reader.caller.jobs(), None
    if re.fullmatch(r"[0-9]{1,18}", str(name)):
        job_id = int(name)
    else:
        with suppress(ValueError):
            uuid = UUID(str(name))
            # A job's UUID ends with its id.
            job_id = uuid.node
            where.add("uuid = $uuid", uuid=uuid)
    statement = job_views.sql.one.filled(where=str(where.add("id = $id", id=job_id)))
    if job_id is None or not await statement.value(reader.connection, **where.values):
        raise NotFound(f"there is no job {quoted(name)}")
    return job_id
