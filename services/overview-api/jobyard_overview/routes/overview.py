"""The servers, what runs, what waits, and the past day's totals."""

from collections import Counter
from datetime import timedelta

from asyncpg import Connection
from msgspec import structs

from jobyard.messages.api import (
    Activity,
    ActivityQuery,
    Counts,
    JobSummary,
    Overview,
    OverviewQuery,
    Period,
    ServerView,
    Totals,
    WaitingJob,
)
from jobyard.messages.jobs import JobFilter
from jobyard.messages.settings import SYSTEM
from jobyard_overview.access import READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.waiting.census import take_census
from jobyard_overview.waiting.facts import time_in
from jobyard_overview.waiting.next_jobs import NextJobs
from jobyard_server.database.planner import by_indexes
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where
from jobyard_server.reading.job_views import JobReader
from jobyard_server.situation import Situation

routes = Routes()
sql = Statements(__file__)

_LISTED = 100
_PERIOD_MINUTES = (1, 2, 5, 10, 15)
_MOST_PERIODS = 120


@routes.add("GET", "/overview", READERS)
async def get_overview(call: Call, query: OverviewQuery) -> Overview:
    """The job lists hold their first 100; waiting jobs are in the order in which they will start.

    Those with no expected start come last. Here `depends_on` holds only the jobs that are unfinished.
    `unserved` has, for each app, the first job that no server can run.
    """
    where = call.caller.jobs().matching(JobFilter(app=query.app, system=query.system))
    scope, catalogs = call.caller.totals(), await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, catalogs)
        totals = await sql.totals.filled(where=str(scope)).row(connection, **scope.values)
        busy = await _active_slots(connection, call.caller.tenants())
        reader = JobReader(connection, situation, call.caller)
        async with by_indexes(connection):
            rows = await sql.running.filled(where=str(where)).rows(connection, most=_LISTED, **where.values)
            next_jobs = NextJobs(
                connection, situation, call.caller, query.system and call.caller.is_admin, _LISTED
            )
            apps = [app for app in catalogs if query.app in (None, app) and call.caller.sees_app(app)]
            await next_jobs.read(apps, where)
        running = await _listed(reader, [row["id"] for row in rows])
        first = await _listed(reader, [each.job_id for each in next_jobs.first])
        unserved = await _listed(reader, next_jobs.unserved)
    assert totals
    counts = Counts(rows[0]["jobs"] if rows else 0, next_jobs.waiting, next_jobs.has_more)
    waiting = [
        WaitingJob(**structs.asdict(job), expected_start=time_in(expected.seconds, situation.now))
        for job, expected in zip(first, next_jobs.first, strict=True)
    ]
    servers = [
        ServerView(
            **{name: server[name] for name in ("name", "app", "version", "cpus", "slots")},
            cpu_load=server["cpu_load"] if call.caller.sees_all_tenants else None,
            state="lost" if server["state"] == "crashed" else server["state"],
            active_slots=min(busy[server["id"]], server["slots"]),
            snapshot_at=server["seen_at"],
        )
        for server in situation.servers
        if call.caller.sees_app(server["app"]) and query.app in (None, server["app"])
    ]
    if outage := call.backend.outages.of_jobs:
        for job in waiting:
            job.expected_start = None
    return Overview(servers, running, waiting, counts, Totals(*totals), unserved, outage)


@routes.add("GET", "/activity", READERS)
async def get_activity(call: Call, query: ActivityQuery) -> Activity:
    """Throughput and wait over the past hours."""
    minutes = next(each for each in _PERIOD_MINUTES if query.hours * 60 <= each * _MOST_PERIODS)
    where = call.caller.totals().matching(JobFilter(app=query.app, system=query.system))
    async with call.backend.database.snapshot() as connection:
        rows = await sql.periods.filled(where=str(where)).rows(
            connection, period=timedelta(minutes=minutes), span=timedelta(hours=query.hours), **where.values
        )
    return Activity(minutes * 60, [Period(**row) for row in rows])


async def busiest_apps(call: Call, query: OverviewQuery, most: int) -> list[str]:
    """For the dashboard: those with the most jobs that are due, or may be."""
    apps = [
        app for app in await call.catalogs() if query.app in (None, app) and (query.system or app != SYSTEM)
    ]
    async with call.backend.database.snapshot() as connection:
        found = await take_census(connection, apps)
    sizes = {app: (each.ready.total(), each.timed.total()) for app, each in found.items()}
    return sorted((app for app in apps if any(sizes[app])), key=sizes.__getitem__, reverse=True)[:most]


async def _active_slots(connection: Connection, where: Where) -> Counter[str]:
    rows = await sql.active_slots.filled(where=str(where)).rows(connection, **where.values)
    return Counter({row["server_id"]: row["slots"] for row in rows})


async def _listed(reader: JobReader, ids: list[int]) -> list[JobSummary]:
    jobs = await reader.summaries(ids)
    for job in jobs:
        job.depends_on = job.waits_for
    return jobs
