"""How the past day's jobs ended, beside what the job list still shows of them."""

from jobyard.messages.api import JobSummary, OverviewQuery
from jobyard.messages.figures import DayTotals, Endings
from jobyard.messages.jobs import JobFilter
from jobyard_overview.access import READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.routes.jobs import MOST_COUNTED, reading_jobs
from jobyard_server.database.statements import Statements

routes = Routes()
sql = Statements(__file__, since="date_trunc('minute', now()) - interval '24 hours'")


@routes.add("GET", "/totals", READERS)
async def get_totals(call: Call, query: OverviewQuery) -> DayTotals:
    """Unlike `last_24h` in `GET /overview`, these follow `app` and `system`."""
    where = call.caller.totals().matching(JobFilter(app=query.app, system=query.system))
    async with reading_jobs(call) as reader:
        ended = await sql.ended.filled(where=str(where)).row(reader.connection, **where.values)
        assert ended

        async def listed(state: str) -> int:
            wanted = JobFilter(app=query.app, system=query.system, state=state, after=ended["since"])
            return await reader.count(wanted)

        completed = await listed("completed") if ended["completed"] <= MOST_COUNTED else None
        return DayTotals(
            ended["since"],
            Endings(ended["completed"], completed),
            Endings(ended["failed"], await listed("failed,timed_out")),
            Endings(ended["canceled"], await listed("canceled")),
        )


async def latest_failures(call: Call, query: OverviewQuery, most: int) -> list[JobSummary]:
    """For the dashboard: jobs that failed in the past day and still are, by when they ended."""
    where = call.caller.jobs().matching(JobFilter(app=query.app, system=query.system))
    async with reading_jobs(call) as reader:
        statement = sql.latest_failures.filled(where=str(where))
        rows = await statement.rows(reader.connection, most=most, **where.values)
        return await reader.summaries([row["id"] for row in rows])
