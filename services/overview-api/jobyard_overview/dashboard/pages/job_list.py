"""The list of jobs, with its filters in the address."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, get_args

from msgspec import Meta

from jobyard.messages.api import JobQuery, JobSummary, Page
from jobyard.messages.codec import as_dict
from jobyard.messages.commands import expected_state
from jobyard.messages.fields import State
from jobyard.messages.jobs import JobFilter
from jobyard_overview.dashboard.job_buttons import allowed, bulk_buttons
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.routes import jobs
from jobyard_server.catalog.catalog import Catalog

screens = Screens()


class Filters(JobQuery, kw_only=True):
    """`hours` keeps a bookmarked address looking at the recent past."""

    hours: Annotated[int, Meta(ge=1, le=24 * 366)] | None = None
    count_all: bool = False


@screens.add("/jobs", "jobs")
async def show_jobs(visit: Visit) -> View:
    query, catalogs = visit.query(Filters, limit=50), await visit.catalogs()
    after = query.after
    if query.hours:
        # In whole minutes, like the overview's totals, so that an unchanged page is not sent again.
        start = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=query.hours)
        query.after = max(start, after or start)
    wanted = {name: value for name, value in as_dict(query).items() if name in JobFilter.__struct_fields__}
    page, count = await visit.read(jobs.list_and_count, query, query.count_all)
    values = {
        "query": query,
        "after": after,
        "is_filtered": bool(wanted.keys() - {"system"}),
        "page": page,
        "count": count,
        "states": get_args(State),
        "apps": sorted(catalogs),
        "types": type_names(visit, catalogs, query.app),
        "bulk": bulk_buttons(visit, wanted),
        "allowed": lambda job: allowed(visit, job, catalogs),
        "expected_state": expected_state,
        "numbered": await _numbered(visit, query, page),
    }
    return View("jobs.html", "Jobs", values)


def type_names(visit: Visit, catalogs: dict[str, Catalog], only_app: str | None) -> list[str]:
    return sorted(
        {
            defined.name
            for app, catalog in catalogs.items()
            for defined in catalog.types.values()
            if only_app in (None, app) and visit.caller.sees(defined)
        }
    )


async def _numbered(visit: Visit, query: Filters, page: Page[JobSummary]) -> list[JobSummary]:
    """The job whose number was searched for. It is shown apart, since no filter and no bulk action has it."""
    number = re.fullmatch(r" *#?([0-9]{1,15}) *", query.q or "")
    if not number or any(job.id == int(number[1]) for job in page.items):
        return []
    return await jobs.summaries_of(visit, [int(number[1])])
