"""Reading jobs."""

import re
from contextlib import suppress
from uuid import UUID

from jobyard.errors import Malformed, NotFound
from jobyard.messages.api import Job, JobQuery, LogEntry, Page, Paging
from jobyard.messages.jobs import JobFilter
from jobyard.names import quoted
from jobyard.service.filters import Where
from jobyard.service.situation import Situation
from jobyard_overview import job_views
from jobyard_overview.access import ANYONE
from jobyard_overview.calls import Call, Routes
from jobyard_overview.job_views import Viewer

routes = Routes()


@routes.add("GET", "/jobs", ANYONE)
async def list_jobs(call: Call, query: JobQuery) -> Page[Job]:
    """Newest first. A page of large jobs may be short: read on until `next` is null."""
    where = call.caller.jobs()
    if query.cursor:
        where.add("id < $cursor", cursor=query.cursor)
    jobs, is_all = await _read(call, where, query, query.limit)
    return Page(jobs, None if is_all else str(jobs[-1].id))


@routes.add("GET", "/jobs/{id}", ANYONE)
async def get_job(call: Call) -> Job:
    """By its id or its UUID."""
    return await find_job(call, call.path("id"))


@routes.add("GET", "/jobs/{id}/log", ANYONE)
async def get_log(call: Call, query: Paging) -> Page[LogEntry]:
    """Oldest line first."""
    job = await get_job(call)
    if not re.fullmatch(r"[0-9]{1,9}", query.cursor or "0"):
        raise Malformed("cursor: pass the `next` of the page before")
    async with call.backend.database.connection() as connection:
        rows = await job_views.sql.log.rows(
            connection, job_id=job.id, position=int(query.cursor or 0), most=query.limit + 1
        )
    lines = [LogEntry(row["attempt"], row["at"], row["level"], row["logger"], row["message"]) for row in rows]
    return Page(lines[: query.limit], str(rows[-1]["position"]) if len(rows) > query.limit else None)


async def find_job(call: Call, name: str | int) -> Job:
    where = call.caller.jobs().add("id = $id", id=0)
    if re.fullmatch(r"[0-9]{1,18}", str(name)):
        where.values["id"] = int(name)
    else:
        with suppress(ValueError):
            uuid = UUID(str(name))
            # A job's UUID ends with its id.
            where.add("uuid = $uuid", uuid=uuid, id=uuid.node)
    jobs, _ = await _read(call, where, JobFilter(system=True), 1)
    if not jobs:
        raise NotFound(f"there is no job {quoted(name)}")
    return jobs[0]


async def _read(call: Call, where: Where, wanted: JobFilter, most: int) -> tuple[list[Job], bool]:
    """The newest jobs that match, and whether those are all."""
    catalogs = await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        viewer = Viewer(connection, await Situation.read(connection, catalogs), call.caller)
        ids = [
            each async for each in viewer.situation.matching(connection, where, wanted, "id DESC", most + 1)
        ]
        jobs = await viewer.whole_jobs(ids[:most])
    return jobs, len(jobs) == len(ids)
