"""The overview: what needs a person, the past day, the servers, and what runs and waits."""

import asyncio
from functools import partial

from jobyard.messages.api import ActivityQuery, BacklogForecast, JobQuery, MoreSlots, OverviewQuery
from jobyard.messages.definitions import TasksQuery
from jobyard_overview.dashboard import charts
from jobyard_overview.dashboard.definition_buttons import run_buttons
from jobyard_overview.dashboard.job_buttons import job_buttons
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.routes import apps, jobs, overview, task_search, totals

screens = Screens()

_FEW = 5
_ROWS = 10


@screens.add("/", "overview")
async def show_overview(visit: Visit) -> View:
    query = visit.query(OverviewQuery, "hours", "all", "more_slots")
    period = visit.query(ActivityQuery, "all", "more_slots", system="false")
    more = visit.query(MoreSlots, "app", "system", "hours", "all")
    catalogs = await visit.catalogs()
    state, day, activity, troubles, backlogs = await asyncio.gather(
        visit.read(overview.get_overview, query),
        visit.read(totals.get_totals, query),
        visit.read(overview.get_activity, period),
        _troubles(visit, query),
        _backlogs(visit, query, more),
    )
    periods = activity.periods
    ends = {name: [getattr(each, name) for each in periods] for name in ("failed", "canceled", "completed")}
    values = troubles | {
        "query": query,
        "hours": period.hours,
        "apps": sorted(catalogs),
        "state": state,
        "more_slots": more.more_slots,
        "backlogs": backlogs,
        "rows": None if "all" in visit.request.query else _ROWS,
        "activity": activity,
        "day": day,
        "axis": charts.Axis([each.start for each in periods], activity.period_seconds),
        "throughput": charts.bars(ends),
        "wait": charts.lines({"Average wait": [each.average_queue_seconds for each in periods]}),
        "job_buttons": lambda job, *only: job_buttons(visit, job, catalogs, *only),
        "run_buttons": lambda task: run_buttons(visit, task, catalogs[task.app]),
    }
    return View("overview.html", "Overview", values)


async def _backlogs(visit: Visit, query: OverviewQuery, more: MoreSlots) -> dict[str, BacklogForecast]:
    if visit.backend.outages.of_jobs or not visit.caller.sees_all_tenants:
        return {}
    names = sorted(await overview.busiest_apps(visit, query, _FEW))
    found = {app: await visit.at(app=app).read(apps.get_backlog_forecast, more) for app in names}
    return {app: each for app, each in found.items() if each.jobs or each.stuck_jobs}


async def _troubles(visit: Visit, query: OverviewQuery) -> dict[str, object]:
    few = partial(JobQuery, app=query.app, system=query.system, limit=_FEW)
    halted = TasksQuery(app=query.app, state=["suspended", "paused", "invalid"], limit=_FEW)
    return {
        "failures": await totals.latest_failures(visit, query, _FEW),
        "blocking": await visit.read(jobs.list_summaries, few(blocking=True)),
        "unknown": await visit.read(jobs.list_summaries, few(reason="unknown")),
        "changed": await visit.read(jobs.list_summaries, few(reason="changed")),
        "undo_failed": await visit.read(jobs.list_summaries, few(undo_failed=True)),
        "halted": await visit.read(task_search.search_tasks, halted),
    }
