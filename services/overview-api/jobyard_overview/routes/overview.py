"""The servers, what runs, what waits, and the past day's totals."""

from collections import Counter
from datetime import timedelta
from math import inf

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
from jobyard.service.filters import Where
from jobyard.service.situation import Situation
from jobyard.service.statements import Statements
from jobyard_overview.access import READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.job_views import Viewer
from jobyard_overview.waiting.line import Line

routes = Routes()
sql = Statements(__file__)

_LISTED = 100
_PERIOD_MINUTES = (1, 2, 5, 10, 15)
_MOST_PERIODS = 120


@routes.add("GET", "/overview", READERS)
async def get_overview(call: Call, query: OverviewQuery) -> Overview:
    """The job lists hold their first 100; waiting jobs are in the order in which they will start.

    Those with no expected start come last. Here `depends_on` holds only the jobs that are unfinished.
    """
    where, scope = (
        call.caller.jobs().matching(JobFilter(app=query.app, system=query.system)),
        call.caller.totals(),
    )
    catalogs = await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, catalogs)
        counts = await sql.counts.filled(where=str(where)).row(connection, **where.values)
        totals = await sql.totals.filled(where=str(scope)).row(connection, **scope.values)
        busy = Counter({row["server_id"]: row["slots"] for row in await sql.active_slots.rows(connection)})
        viewer = Viewer(connection, situation, call.caller)
        rows = await sql.running.filled(where=str(where)).rows(connection, most=_LISTED, **where.values)
        running = await _listed(viewer, [row["id"] for row in rows])
        waiting = await _waiting(viewer, where, query.app)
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


@routes.add("GET", "/activity", READERS)
async def get_activity(call: Call, query: ActivityQuery) -> Activity:
    """Throughput and wait over the past hours."""
    minutes = next(each for each in _PERIOD_MINUTES if query.hours * 60 <= each * _MOST_PERIODS)
    where = call.caller.totals().matching(JobFilter(app=query.app, system=True))
    async with call.backend.database.snapshot() as connection:
        rows = await sql.periods.filled(where=str(where)).rows(
            connection, period=timedelta(minutes=minutes), span=timedelta(hours=query.hours), **where.values
        )
    return Activity(minutes * 60, [Period(**row) for row in rows])


async def _waiting(viewer: Viewer, where: Where, app: str | None) -> list[WaitingJob]:
    line = Line(viewer.connection, viewer.situation)
    front = listed = await line.front(where, _LISTED)
    if listed and viewer.caller.token.tenants is not None:
        # The other tenants' jobs take slots too.
        apps = [app] if app else list(viewer.situation.catalogs)
        front = await line.front(Where().one_of("app", apps), _LISTED)
    starts = await line.expected_starts(front)
    jobs = await _listed(viewer, listed)
    return _by_start([WaitingJob(**structs.asdict(job), expected_start=starts.get(job.id)) for job in jobs])


def _by_start(jobs: list[WaitingJob]) -> list[WaitingJob]:
    """An app's jobs that wait only for a slot stay in the scheduler's order, which is no estimate."""
    times: dict[int, float] = {}
    last_in_line: dict[str, float] = {}
    for job in jobs:
        time = job.expected_start.timestamp() if job.expected_start else inf
        if job.reason == "no_slot" and job.slots:
            time = last_in_line[job.app] = max(time, last_in_line.get(job.app, 0))
        times[job.id] = time
    return sorted(jobs, key=lambda job: times[job.id])


async def _listed(viewer: Viewer, ids: list[int]) -> list[JobSummary]:
    jobs = await viewer.summaries(ids)
    for job in jobs:
        job.depends_on = job.waits_for
    return jobs
