"""Failures, grouped by cause."""

from jobyard.errors import NotFound
from jobyard.messages.api import JobSummary, Page
from jobyard.messages.figures import ErrorDetails, ErrorGroup, ErrorQuery, ErrorsQuery, FiguresQuery
from jobyard.names import quoted
from jobyard_overview.access import READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.figures.error_groups import find_groups, group_of_job, in_full
from jobyard_overview.routes.figures import selecting

routes = Routes()


@routes.add("GET", "/errors", READERS)
async def list_errors(call: Call, query: ErrorsQuery) -> Page[ErrorGroup]:
    """The largest groups first. To retry one, give `POST /jobs/bulk` its id as the filter `error_group`."""
    start, end = query.cursor or 0, (query.cursor or 0) + query.limit
    async with selecting(call, query) as selection:
        found = await find_groups(selection)
        groups = await in_full(selection, found[start:end], most_tenants=3)
    items = [ErrorGroup(**{name: group[name] for name in ErrorGroup.__struct_fields__}) for group in groups]
    return Page(items, str(end) if len(found) > end else None)


@routes.add("GET", "/errors/{id}", READERS)
async def get_error(call: Call, query: ErrorQuery) -> ErrorDetails:
    """With the latest traceback, more of its tenants, and the releases that began in these hours."""
    async with selecting(
        call, FiguresQuery(hours=query.hours, tenant=query.tenant, system=True)
    ) as selection:
        if not (found := await find_groups(selection, call.path("id"))):
            raise NotFound(f"there is no error group {quoted(call.path('id'))}")
        [group] = await in_full(selection, found, most_tenants=20)
        return ErrorDetails(**group, releases=await selection.rollouts([group["app"]]))


async def group_of(call: Call, job: JobSummary) -> str | None:
    """For the dashboard: the group of a job's latest failure, once that has been counted."""
    async with call.backend.database.connection() as connection:
        return await group_of_job(connection, job.id)
