"""Reading jobs."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import UUID

from jobyard.errors import Malformed, NotFound
from jobyard.messages.api import Explanation, Job, JobQuery, JobSummary, LogEntry, Page, Paging
from jobyard.names import quoted
from jobyard.service.situation import Situation
from jobyard_overview import job_views
from jobyard_overview.access import ANYONE
from jobyard_overview.calls import Call, Routes
from jobyard_overview.job_search import newest
from jobyard_overview.job_views import Viewer
from jobyard_overview.waiting.explaining import explain
from jobyard_overview.waiting.line import Line

routes = Routes()


@routes.add("GET", "/jobs", ANYONE)
async def list_jobs(call: Call, query: JobQuery) -> Page[Job]:
    """Newest first. A page of large jobs may be short: read on until `next` is null."""
    async with _viewing(call) as viewer:
        ids = await _page_and_one(viewer, query)
        jobs = await viewer.whole_jobs(ids[: query.limit])
    return Page(jobs, _next(ids, len(jobs)))


async def list_summaries(call: Call, query: JobQuery) -> Page[JobSummary]:
    async with _viewing(call) as viewer:
        ids = await _page_and_one(viewer, query)
        jobs = await viewer.summaries(ids[: query.limit])
    return Page(jobs, _next(ids, len(jobs)))


@routes.add("GET", "/jobs/{id}", ANYONE)
async def get_job(call: Call) -> Job:
    """By its id or its UUID."""
    return await find_job(call, call.path("id"))


@routes.add("GET", "/jobs/{id}/explain", ANYONE)
async def explain_job(call: Call) -> Explanation:
    """Why it waits, the way out, and when it is expected to start."""
    async with _viewing(call) as viewer:
        [job] = await viewer.summaries([await _id_of(viewer, call.path("id"))])
        return await explain(Line(viewer.connection, viewer.situation), call.caller, job)


@routes.add("GET", "/jobs/{id}/log", ANYONE)
async def get_log(call: Call, query: Paging) -> Page[LogEntry]:
    """Oldest line first."""
    if not re.fullmatch(r"[0-9]{1,9}", query.cursor or "0"):
        raise Malformed("cursor: pass the `next` of the page before")
    async with _viewing(call) as viewer:
        rows = await job_views.sql.log.rows(
            viewer.connection,
            job_id=await _id_of(viewer, call.path("id")),
            position=int(query.cursor or 0),
            most=query.limit + 1,
        )
    lines = [LogEntry(row["attempt"], row["at"], row["level"], row["logger"], row["message"]) for row in rows]
    return Page(lines[: query.limit], str(rows[-1]["position"]) if len(rows) > query.limit else None)


async def find_job(call: Call, name: str | int) -> Job:
    async with _viewing(call) as viewer:
        [job] = await viewer.whole_jobs([await _id_of(viewer, name)])
    return job


@asynccontextmanager
async def _viewing(call: Call) -> AsyncIterator[Viewer]:
    catalogs = await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        yield Viewer(connection, await Situation.read(connection, catalogs), call.caller)


async def _id_of(viewer: Viewer, name: str | int) -> int:
    where = viewer.caller.jobs().add("id = $id", id=0)
    if re.fullmatch(r"[0-9]{1,18}", str(name)):
        where.values["id"] = int(name)
    else:
        with suppress(ValueError):
            uuid = UUID(str(name))
            # A job's UUID ends with its id.
            where.add("uuid = $uuid", uuid=uuid, id=uuid.node)
    job_id: int | None = await job_views.sql.one.filled(where=str(where)).value(
        viewer.connection, **where.values
    )
    if job_id is None:
        raise NotFound(f"there is no job {quoted(name)}")
    return job_id


async def _page_and_one(viewer: Viewer, query: JobQuery) -> list[int]:
    where = await viewer.situation.narrowed(viewer.connection, viewer.caller.jobs(), query)
    return await newest(viewer.connection, where, query, query.limit + 1)


def _next(ids: list[int], shown: int) -> str | None:
    return str(ids[shown - 1]) if len(ids) > shown else None
