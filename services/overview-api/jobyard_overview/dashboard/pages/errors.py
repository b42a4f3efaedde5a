"""Errors grouped by cause, and one group."""

from dataclasses import dataclass
from datetime import timedelta

from jobyard.messages.api import Page
from jobyard.messages.figures import ErrorGroup, ErrorQuery, ErrorsQuery
from jobyard_overview.dashboard import charts
from jobyard_overview.dashboard.buttons import Button
from jobyard_overview.dashboard.formats import url
from jobyard_overview.dashboard.job_buttons import bulk_buttons
from jobyard_overview.dashboard.pages.job_list import type_names
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.routes import errors

screens = Screens()

_FAILED = ["failed", "timed_out"]


@dataclass
class Row:
    group: ErrorGroup
    chart: charts.Chart
    buttons: list[Button]
    failed_url: str
    waiting_url: str


@screens.add("/errors", "errors")
async def show_errors(visit: Visit) -> View:
    query, catalogs = visit.query(ErrorsQuery), await visit.catalogs()
    values = {
        "query": query,
        "errors": await error_rows(visit, query),
        "apps": sorted(catalogs),
        "types": type_names(visit, catalogs, query.app),
    }
    return View("errors.html", "Errors", values)


@screens.add("/errors/{id}", "errors")
async def show_error(visit: Visit) -> View:
    query = visit.query(ErrorQuery)
    group = await visit.read(errors.get_error, query)
    starts = [group.since + timedelta(seconds=group.period_seconds * n) for n in range(len(group.trend))]
    axis = charts.Axis(starts, group.period_seconds, group.releases)
    values = {"query": query, "row": _row(visit, group, query.tenant), "axis": axis}
    return View("error_group.html", f"{group.exception} in {group.type}", values)


async def error_rows(visit: Visit, query: ErrorsQuery) -> Page[Row]:
    page = await visit.read(errors.list_errors, query)
    return Page([_row(visit, group, query.tenant) for group in page.items], page.next)


def _row(visit: Visit, group: ErrorGroup, tenant: str | None) -> Row:
    given = {
        "app": group.app,
        "type": group.type,
        "error_group": group.id,
        "tenant": tenant,
        "system": group.system,
    }
    jobs = {name: value for name, value in given.items() if value}
    buttons = bulk_buttons(visit, jobs | {"state": _FAILED}, "retry") if group.failed_jobs else []
    buttons += bulk_buttons(visit, jobs | {"state": "waiting"}, "start") if group.waiting_jobs else []
    for each in buttons:
        place = f", at {group.place}" if group.place else ""
        each.advice = f"Error: {group.exception}{place}.\n{each.advice}"
    chart = charts.bars({"failed": group.trend})
    return Row(
        group,
        chart,
        buttons,
        url("/jobs", state=",".join(_FAILED), **jobs),
        url("/jobs", state="waiting", **jobs),
    )
