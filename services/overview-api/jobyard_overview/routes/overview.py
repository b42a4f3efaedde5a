"""The servers, what runs, what waits, and the past day's totals."""

from collections import Counter

from asyncpg import Connection

from jobyard.messages.api import Counts, JobSummary, Overview, OverviewQuery, ServerView, Totals
from jobyard.messages.jobs import JobFilter
from jobyard.service.filters import Where
from jobyard.service.statements import Statement, Statements
from jobyard_overview import job_views
from jobyard_overview.access import READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.situation import Situation

routes = Routes()
sql = Statements(__file__)

_LISTED = 100


@routes.add("GET", "/overview", READERS)
async def get_overview(call: Call, query: OverviewQuery) -> Overview:
    """The job lists hold their first 100; waiting jobs are in the order in which they will start."""
    where, scope = (
        call.caller.jobs().matching(JobFilter(app=query.app, system=query.system)),
        call.caller.jobs(),
    )
    catalogs = await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, catalogs)
        counts = await sql.counts.filled(where=str(where)).row(connection, **where.values)
        totals = await sql.totals.filled(where=str(scope)).row(connection, **scope.values)
        busy = Counter({row["server_id"]: row["slots"] for row in await sql.active_slots.rows(connection)})
        running = await _listed(connection, sql.running, where, situation)
        waiting = await _listed(connection, sql.waiting, where, situation)
    assert counts and totals
    servers = [
        ServerView(
            **{name: server[name] for name in ("name", "app", "version", "cpus", "slots", "cpu_load")},
            state="lost" if server["state"] == "crashed" else server["state"],
            active_slots=busy[server["id"]],
            snapshot_at=server["seen_at"],
        )
        for server in situation.servers
        if call.caller.sees_app(server["app"]) and query.app in (None, server["app"])
    ]
    return Overview(servers, running, waiting, Counts(*counts), Totals(*totals))


async def _listed(
    connection: Connection, statement: Statement, where: Where, situation: Situation
) -> list[JobSummary]:
    fair = [app for app, catalog in situation.catalogs.items() if catalog.settings.fair]
    found = await statement.filled(where=str(where)).rows(connection, most=_LISTED, fair=fair, **where.values)
    return [
        job_views.summary(row, situation)
        for row in await job_views.rows_by_id(connection, [row["id"] for row in found])
    ]
