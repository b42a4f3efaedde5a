"""The list of jobs, with its filters in the address."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, get_args

from msgspec import Meta

from jobyard.messages.api import JobQuery
from jobyard.messages.codec import as_dict
from jobyard.messages.fields import State
from jobyard.messages.jobs import JobFilter
from jobyard_overview.dashboard.job_buttons import allowed, bulk_buttons
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.routes import jobs

screens = Screens()


class Filters(JobQuery, kw_only=True):
    """`hours` keeps a bookmarked address looking at the recent past."""

    hours: Annotated[int, Meta(ge=1, le=24 * 366)] | None = None


@screens.add("/jobs", "jobs")
async def show_jobs(visit: Visit) -> View:
    query, catalogs = visit.query(Filters, limit=50), await visit.catalogs()
    since = query.since
    if query.hours:
        # In whole minutes, so that a page on which nothing has happened is not sent again.
        start = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=query.hours)
        query.since = max(start, since or start)
    wanted = {name: value for name, value in as_dict(query).items() if name in JobFilter.__struct_fields__}
    values = {
        "query": query,
        "since": since,
        "is_filtered": bool(wanted.keys() - {"system"}),
        "page": await visit.read(jobs.list_summaries, query),
        "states": get_args(State),
        "apps": sorted(catalogs),
        "types": sorted(
            {
                defined.name
                for app, catalog in catalogs.items()
                for defined in catalog.types.values()
                if query.app in (None, app) and visit.caller.sees(defined)
            }
        ),
        "bulk": bulk_buttons(visit, wanted),
        "allowed": lambda job: allowed(job, catalogs),
    }
    return View("jobs.html", "Jobs", values)
