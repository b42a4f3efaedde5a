"""A queue's lanes, and the jobs in one."""

from asyncpg import Record

from jobyard.errors import Malformed
from jobyard.messages import subjects
from jobyard.messages.api import JobSummary, Page
from jobyard.messages.commands import SetLaneRate
from jobyard.messages.definitions import (
    Lane,
    LaneJobsQuery,
    LanePatch,
    LaneQuery,
    LanesQuery,
)
from jobyard.messages.jobs import Accepted
from jobyard.service.situation import Situation
from jobyard.service.statements import Statements
from jobyard_overview.access import OPERATORS, READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.definitions import find
from jobyard_overview.job_views import JobReader

routes = Routes()
sql = Statements(__file__)

# A cursor is a key after this letter, so that the lane with no key has a cursor too.
_CURSOR_MARK = "k"


@routes.add("GET", "/apps/{app}/queues/{name}/lanes", READERS)
async def list_lanes(call: Call, query: LanesQuery) -> Page[Lane]:
    """By key. An empty lane is listed only if it has a rate limit of its own."""
    if query.cursor and not query.cursor.startswith(_CURSOR_MARK):
        raise Malformed("cursor: pass the `next` of the page before")
    after = query.cursor.removeprefix(_CURSOR_MARK) if query.cursor else None
    lanes = await _lanes(call, after=after, only=query.key, status=query.status, most=query.limit + 1)
    page = lanes[: query.limit]
    return Page(page, _CURSOR_MARK + (page[-1].key or "") if len(lanes) > query.limit else None)


@routes.add("GET", "/apps/{app}/queues/{name}/jobs", READERS)
async def list_lane_jobs(call: Call, query: LaneJobsQuery) -> Page[JobSummary]:
    """The jobs in one lane, in the order in which they run. Without `key`, the lane of those with none."""
    catalog, queue = await find(call, "queue")
    scope = call.caller.jobs()
    lane = {"app": catalog.app, "queue": queue.name, "key": query.key}
    async with call.backend.database.snapshot() as connection:
        rows = await sql.lane_jobs.filled(where=str(scope)).rows(
            connection, **lane, **scope.values, after=query.cursor or -1, most=query.limit + 1
        )
        reader = JobReader(connection, await Situation.read(connection, {catalog.app: catalog}), call.caller)
        jobs = await reader.summaries([row["id"] for row in rows[: query.limit]])
    return Page(jobs, str(rows[query.limit - 1]["lane_position"]) if len(rows) > query.limit else None)


@routes.add("PATCH", "/apps/{app}/queues/{name}/lanes", OPERATORS)
async def change_lane(call: Call, query: LaneQuery, body: LanePatch) -> Lane:
    """Overrides the queue's rate limit for one key. Null restores the queue's."""
    catalog, queue = await find(call, "queue")
    call.caller.check_may_change(queue)
    rate = None if body.rate_limit == "" else body.rate_limit
    command = SetLaneRate(
        origin=call.caller.origin, key=call.request_key, queue=queue.name, lane=query.key, rate_limit=rate
    )
    await call.ask(subjects.scheduler(catalog.app, "command"), command, Accepted)
    found = await _lanes(call, after=None, only=query.key, status=None, most=1)
    return found[0] if found else Lane(query.key or None, "empty", 0, None, queue.settings.rate_limit)


async def _lanes(
    call: Call, *, after: str | None, only: str | None, status: str | None, most: int
) -> list[Lane]:
    catalog, queue = await find(call, "queue")
    scope = call.caller.jobs()
    values = {
        "app": catalog.app,
        "queue": queue.name,
        "after": after,
        "only": only,
        "status": status,
        "most": most,
    }
    async with call.backend.database.snapshot() as connection:
        now = await connection.fetchval("SELECT now()")
        rows: list[Record] = await sql.lanes.filled(where=str(scope)).rows(
            connection,
            **values,
            **scope.values,
            is_paused=bool(queue.pause and queue.pause.holds(now)),
            paused_types=[
                name for name, each in catalog.types.items() if each.pause and each.pause.holds(now)
            ],
            sees_empty=call.caller.token.tenants is None,
        )
    usual = queue.settings.rate_limit
    return [
        Lane(
            row["key"] or None,
            row["status"],
            row["length"],
            row["first_job"],
            usual if row["rate_limit"] is None else row["rate_limit"],
        )
        for row in rows
    ]
