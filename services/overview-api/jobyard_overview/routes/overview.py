"""The servers, what runs, what waits, and the past day's totals."""

from collections import Counter

from jobyard.messages.api import Counts, JobSummary, Overview, OverviewQuery, ServerView, Totals
from jobyard.messages.jobs import JobFilter
from jobyard.service.filters import Where
from jobyard.service.situation import Situation
from jobyard.service.statements import Statement, Statements
from jobyard_overview.access import READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.job_views import Viewer

routes = Routes()
sql = Statements(__file__)

_LISTED = 100


@routes.add("GET", "/overview", READERS)
async def get_overview(call: Call, query: OverviewQuery) -> Overview:
    """The job lists hold their first 100; waiting jobs are in the order in which they will start.

    Here `depends_on` holds only the jobs that are unfinished.
    """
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
        viewer = Viewer(connection, situation, call.caller)
        running, waiting = (
            await _listed(viewer, sql.running, where),
            await _listed(viewer, sql.waiting, where),
        )
    assert counts and totals
    servers = [
        ServerView(
            **{name: server[name] for name in ("name", "app", "version", "cpus", "slots", "cpu_load")},
            state="lost" if server["state"] == "crashed" else server["state"],
            active_slots=min(busy[server["id"]], server["slots"]),
            snapshot_at=server["seen_at"],
        )
        for server in situation.servers
        if call.caller.sees_app(server["app"]) and query.app in (None, server["app"])
    ]
    return Overview(servers, running, waiting, Counts(*counts), Totals(*totals))


async def _listed(viewer: Viewer, statement: Statement, where: Where) -> list[JobSummary]:
    catalogs, gates = viewer.situation.catalogs, viewer.situation.gates
    fair = [app for app, catalog in catalogs.items() if catalog.settings.fair]
    closed = [
        f"{app}.{type}"
        for app in gates
        for type in catalogs[app].types
        if not gates[app].for_all(type, None).room
    ]
    closed += [
        f"{app}..{queue}"
        for app in gates
        for queue in catalogs[app].queues
        if not gates[app].pause("", queue).room
    ]
    rows = await statement.filled(where=str(where)).rows(
        viewer.connection, most=_LISTED, fair=fair, closed=closed, **where.values
    )
    jobs = await viewer.summaries([row["id"] for row in rows])
    for job in jobs:
        job.depends_on = job.waits_for
    return jobs
