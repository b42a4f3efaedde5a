"""A queue's lanes, and the jobs in one."""

import re
from collections import Counter

from asyncpg import Record

from jobyard.errors import Malformed
from jobyard.messages import subjects
from jobyard.messages.api import JobSummary, Page
from jobyard.messages.commands import SetLaneRate, lane_revision
from jobyard.messages.definitions import (
    Lane,
    LaneJobsQuery,
    LanePatch,
    LaneQuery,
    LanesQuery,
)
from jobyard.messages.jobs import Accepted
from jobyard.messages.settings import QueueSettings
from jobyard_overview.access import OPERATORS, READERS, Caller
from jobyard_overview.calls import Call, Routes, digest
from jobyard_overview.definitions import find
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined
from jobyard_server.database.statements import Statements
from jobyard_server.reading.job_views import JobReader
from jobyard_server.situation import Situation

routes = Routes()
sql = Statements(__file__)

# A cursor is the length of a lane's tenant, a colon, the tenant and the key.
_CURSOR = re.compile(r"([0-9]{1,3}):(.*)", re.DOTALL)


@routes.add("GET", "/apps/{app}/queues/{name}/lanes", READERS)
async def list_lanes(call: Call, query: LanesQuery) -> Page[Lane]:
    """By tenant and key. An empty lane is listed only if it has a rate limit of its own."""
    catalog, queue = await find(call, "queue")
    tenants: list[str] | None = call.caller.token.tenants
    if query.tenant or not queue.lanes_per_tenant:
        tenants = [tenant_of_lane(call.caller, queue, query.tenant) or ""]
    lanes = await _lanes(call, catalog, queue, tenants, query)
    if len(lanes) <= query.limit:
        return Page(lanes, None)
    following = lanes.pop()
    return Page(lanes, f"{len(following.tenant or '')}:{following.tenant or ''}{following.key or ''}")


@routes.add("GET", "/apps/{app}/queues/{name}/jobs", READERS)
async def list_lane_jobs(call: Call, query: LaneJobsQuery) -> Page[JobSummary]:
    """The jobs in one lane, in the order in which they run. Without `key`, the lane of those with none."""
    catalog, queue = await find(call, "queue")
    scope, tenant = call.caller.jobs(), tenant_of_lane(call.caller, queue, query.tenant)
    lane = {"app": catalog.app, "queue": queue.name, "tenant": tenant or "", "key": query.key}
    async with call.backend.database.snapshot() as connection:
        rows = await sql.lane_jobs.filled(where=str(scope)).rows(
            connection, **lane, **scope.values, after=query.cursor or -1, most=query.limit + 1
        )
        reader = JobReader(connection, await Situation.read(connection, {catalog.app: catalog}), call.caller)
        jobs = await reader.summaries([row["id"] for row in rows[: query.limit]])
    return Page(jobs, str(rows[query.limit - 1]["lane_position"]) if len(rows) > query.limit else None)


@routes.add("PATCH", "/apps/{app}/queues/{name}/lanes", OPERATORS)
async def change_lane(call: Call, query: LaneQuery, body: LanePatch) -> Lane:
    """Overrides the queue's rate limit for one lane. Null restores the queue's.

    With If-Match, only on that revision.
    """
    catalog, queue = await find(call, "queue")
    if not (tenant := tenant_of_lane(call.caller, queue, query.tenant)):
        call.caller.check_may_change(queue)
    command = SetLaneRate(
        origin=call.caller.origin,
        key=digest(call.request_key, tenant, query.key),
        queue=queue.name,
        tenant=tenant,
        lane=query.key,
        rate_limit=None if body.rate_limit == "" else body.rate_limit,
        revision=call.revision,
    )
    await call.ask(subjects.scheduler(catalog.app, "command"), command, Accepted)
    return await get_lane(call, query)


async def get_lane(call: Call, query: LaneQuery) -> Lane:
    """Also one that has neither jobs nor a rate limit of its own."""
    catalog, queue = await find(call, "queue")
    tenant = tenant_of_lane(call.caller, queue, query.tenant)
    found = await _lanes(call, catalog, queue, [tenant or ""], LanesQuery(key=query.key))
    return found[0] if found else Lane(tenant, query.key or None, "empty", 0, None, queue.settings.rate_limit)


async def count_blocked_lanes(call: Call) -> Counter[tuple[str, str]]:
    """By app and queue, as far as the caller sees the jobs that block them."""
    scope = call.caller.jobs()
    async with call.backend.database.connection() as connection:
        rows = await sql.blocked.filled(where=str(scope)).rows(connection, **scope.values)
    return Counter({(app, queue): count for app, queue, count in rows})


def tenant_of_lane(caller: Caller, queue: Defined[QueueSettings], named: str | None) -> str | None:
    if queue.lanes_per_tenant:
        return caller.tenant_meant(named)
    if named:
        raise Malformed(f"tenant: all tenants share the lanes of {queue.name}, as its per_tenant is off")
    return None


async def _lanes(
    call: Call, catalog: Catalog, queue: Defined[QueueSettings], tenants: list[str] | None, query: LanesQuery
) -> list[Lane]:
    """Of these tenants, or of all. It gives one more than the query's limit, if there is one."""
    scope, (from_tenant, from_key) = call.caller.jobs(), _start(query.cursor)
    async with call.backend.database.snapshot() as connection:
        now = await connection.fetchval("SELECT now()")
        rows: list[Record] = await sql.lanes.filled(where=str(scope)).rows(
            connection,
            **scope.values,
            app=catalog.app,
            queue=queue.name,
            tenants=[None] if tenants is None else sorted({each for each in tenants if each >= from_tenant}),
            from_tenant=from_tenant,
            from_key=from_key,
            only=query.key,
            status=query.status,
            most=query.limit + 1,
            is_paused=bool(queue.pause and queue.pause.holds(now)),
            paused_types=[
                name for name, each in catalog.types.items() if each.pause and each.pause.holds(now)
            ],
            sees_empty=queue.lanes_per_tenant or call.caller.sees_all_tenants,
        )
    usual = queue.settings.rate_limit
    return [
        Lane(
            row["tenant"] or None,
            row["key"] or None,
            row["status"],
            row["length"],
            row["first_job"],
            usual if row["rate_limit"] is None else row["rate_limit"],
            row["rate_limit"],
            lane_revision(row["rate_limit"]),
        )
        for row in rows
    ]


def _start(cursor: str | None) -> tuple[str, str]:
    if not (parts := _CURSOR.fullmatch(cursor or "0:")):
        raise Malformed("cursor: pass the `next` of the page before")
    return parts[2][: int(parts[1])], parts[2][int(parts[1]) :]
