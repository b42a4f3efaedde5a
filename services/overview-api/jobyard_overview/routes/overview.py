"""The servers, what runs, what waits, and the past day's totals."""

from collections import Counter
from datetime import timedelta
from math import inf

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
from jobyard_overview.access import READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.waiting.front import front_of
from jobyard_overview.waiting.line import Line
from jobyard_overview.waiting.outlook import time_in
from jobyard_overview.waiting.starts import seconds_to_start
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
        counts = await sql.counts.filled(where=str(where)).row(connection, **where.values)
        totals = await sql.totals.filled(where=str(scope)).row(connection, **scope.values)
        busy = await _active_slots(connection, call.caller.tenants())
        reader = JobReader(connection, situation, call.caller)
        rows = await sql.running.filled(where=str(where)).rows(connection, most=_LISTED, **where.values)
        running = await _listed(reader, [row["id"] for row in rows])
        waiting, unserved = await _waiting(reader, where, query.app)
    assert counts and totals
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
    return Overview(servers, running, waiting, Counts(*counts), Totals(*totals), unserved, outage)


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


async def _active_slots(connection: Connection, where: Where) -> Counter[str]:
    rows = await sql.active_slots.filled(where=str(where)).rows(connection, **where.values)
    return Counter({row["server_id"]: row["slots"] for row in rows})


async def _waiting(
    reader: JobReader, where: Where, app: str | None
) -> tuple[list[WaitingJob], list[JobSummary]]:
    """The first jobs to start, and for each app the first that no server can run."""
    line = Line(reader.connection, reader.situation)
    front = visible = await line.facts(await front_of(line, where, _LISTED))
    if visible and not reader.caller.sees_all_tenants:
        # The other tenants' jobs take slots too.
        apps = [app] if app else list(reader.situation.catalogs)
        front = await line.facts(await front_of(line, Where().one_of("app", apps), _LISTED))
    seconds = await seconds_to_start(line, front, _LISTED)
    first = sorted((job["id"] for job in visible), key=lambda job_id: seconds.get(job_id, inf))[:_LISTED]
    waiting = [
        WaitingJob(
            **structs.asdict(job), expected_start=time_in(seconds.get(job.id, inf), line.situation.now)
        )
        for job in await _listed(reader, first)
    ]
    unserved: dict[str, int] = {}
    for job in visible:
        if job["app"] not in unserved and job["due_at"] and line.situation.reason(job) == "no_server":
            unserved[job["app"]] = job["id"]
    return waiting, await _listed(reader, list(unserved.values()))


async def _listed(reader: JobReader, ids: list[int]) -> list[JobSummary]:
    jobs = await reader.summaries(ids)
    for job in jobs:
        job.depends_on = job.waits_for
    return jobs
