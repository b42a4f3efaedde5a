"""Reading jobs."""

import re
from contextlib import suppress
from uuid import UUID

from jobyard.errors import Malformed, NotFound
from jobyard.messages.api import Job, JobQuery, LogEntry, Page, Paging
from jobyard.names import quoted
from jobyard.service.filters import READY_REASONS
from jobyard_overview import job_views
from jobyard_overview.access import ANYONE
from jobyard_overview.calls import Call, Routes
from jobyard_overview.situation import Situation

routes = Routes()

_SCANNED_PER_PAGE = 5_000


@routes.add("GET", "/jobs", ANYONE)
async def list_jobs(call: Call, query: JobQuery) -> Page[Job]:
    """Newest first. A page of large jobs may be short: read on until `next` is null."""
    where = call.caller.jobs().matching(query)
    if query.cursor:
        where.add("id < $cursor", cursor=query.cursor)
    most = _SCANNED_PER_PAGE if query.reason in READY_REASONS else query.limit + 1
    catalogs = await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, catalogs)
        ids = await job_views.newest_ids(connection, where, most)
        rows = await job_views.rows_by_id(connection, ids)
        if query.reason in READY_REASONS:
            rows = [row for row in rows if situation.reason(row) == query.reason]
        jobs = await job_views.whole_jobs(connection, rows[: query.limit], situation)
    last = jobs[-1].id if len(jobs) < len(rows) else ids[-1] if len(ids) == most else None
    return Page(jobs, None if last is None else str(last))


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
    catalogs = await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        if ids := await job_views.newest_ids(connection, where, 1):
            situation = await Situation.read(connection, catalogs)
            return (
                await job_views.whole_jobs(connection, await job_views.rows_by_id(connection, ids), situation)
            )[0]
    raise NotFound(f"there is no job {quoted(name)}")
