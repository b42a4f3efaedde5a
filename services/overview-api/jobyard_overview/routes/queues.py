"""Queues and their lanes, shared limits, and pausing queues and types."""

from typing import Literal

from asyncpg import Record

from jobyard.errors import Malformed
from jobyard.messages import subjects
from jobyard.messages.api import JobSummary, Page, Paging
from jobyard.messages.changes import CreateQueue, DeleteQueue, SetPause
from jobyard.messages.commands import SetLaneRate
from jobyard.messages.definitions import (
    Definition,
    Lane,
    LaneJobsQuery,
    LanePatch,
    LaneQuery,
    LanesQuery,
    NewQueue,
    Pausable,
    PauseBody,
    TypeView,
)
from jobyard.messages.jobs import Accepted
from jobyard.service.situation import Situation
from jobyard.service.statements import Statements
from jobyard_overview.access import ANYONE, OPERATORS, READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.definitions import D, find, page_of, show
from jobyard_overview.job_views import Viewer
from jobyard_overview.routes.settings import given

routes = Routes()
sql = Statements(__file__)


@routes.add("GET", "/apps/{app}/queues", ANYONE)
async def list_queues(call: Call, query: Paging) -> Page[Pausable]:
    return await page_of(call, "queue", query)


@routes.add("GET", "/apps/{app}/queues/{name}", ANYONE)
async def get_queue(call: Call) -> Pausable:
    return await show(call, "queue", Pausable)


@routes.add("POST", "/apps/{app}/queues", OPERATORS, 201)
async def create_queue(call: Call, body: NewQueue) -> Pausable:
    catalog, app = await find(call, "app")
    call.caller.check_may_change(app)
    settings = {field: value for field, value in given(body).items() if field != "name"}
    await call.ask(
        subjects.settings(catalog.app, "create_queue"),
        CreateQueue(**call.edit, name=body.name, settings=settings),
        bool,
    )
    return await show(call, "queue", Pausable, body.name)


@routes.add("DELETE", "/apps/{app}/queues/{name}", OPERATORS, 204)
async def delete_queue(call: Call) -> None:
    """Only when no job type names it and it holds no jobs."""
    catalog, queue = await find(call, "queue")
    call.caller.check_may_change(queue)
    await call.ask(
        subjects.settings(catalog.app, "delete_queue"), DeleteQueue(**call.edit, name=queue.name), bool
    )


@routes.add("POST", "/apps/{app}/queues/{name}/pause", OPERATORS)
async def pause_queue(call: Call, body: PauseBody) -> Pausable:
    """Its jobs are still accepted, and wait."""
    return await _set_pause(call, "queue", Pausable, body)


@routes.add("POST", "/apps/{app}/queues/{name}/resume", OPERATORS)
async def resume_queue(call: Call) -> Pausable:
    return await _set_pause(call, "queue", Pausable, None)


@routes.add("POST", "/apps/{app}/types/{name}/pause", OPERATORS)
async def pause_type(call: Call, body: PauseBody) -> TypeView:
    """Its jobs are still accepted, and wait."""
    return await _set_pause(call, "type", TypeView, body)


@routes.add("POST", "/apps/{app}/types/{name}/resume", OPERATORS)
async def resume_type(call: Call) -> TypeView:
    return await _set_pause(call, "type", TypeView, None)


@routes.add("GET", "/apps/{app}/limits", ANYONE)
async def list_limits(call: Call, query: Paging) -> Page[Definition]:
    return await page_of(call, "limit", query)


@routes.add("GET", "/apps/{app}/limits/{name}", ANYONE)
async def get_limit(call: Call) -> Definition:
    return await show(call, "limit", Definition)


@routes.add("GET", "/apps/{app}/queues/{name}/lanes", READERS)
async def list_lanes(call: Call, query: LanesQuery) -> Page[Lane]:
    """By key. An empty lane is listed only if it has a rate limit of its own."""
    if query.cursor and not query.cursor.startswith("k"):
        raise Malformed("cursor: pass the `next` of the page before")
    after = query.cursor[1:] if query.cursor else None
    lanes = await _lanes(call, after=after, only=query.key, status=query.status, most=query.limit + 1)
    return Page(
        lanes[: query.limit], f"k{lanes[query.limit - 1].key or ''}" if len(lanes) > query.limit else None
    )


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
        viewer = Viewer(connection, await Situation.read(connection, {catalog.app: catalog}), call.caller)
        jobs = await viewer.summaries([row["id"] for row in rows[: query.limit]])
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


async def _set_pause(call: Call, kind: Literal["type", "queue"], shape: type[D], body: PauseBody | None) -> D:
    catalog, defined = await find(call, kind)
    call.caller.check_may_change(defined)
    details = {"span": body.span, "note": body.note} if body else {}
    request = SetPause(**call.edit, **details, kind=kind, name=defined.name, paused=body is not None)  # type: ignore[arg-type]
    await call.ask(subjects.settings(catalog.app, "set_pause"), request, bool)
    return await show(call, kind, shape)
