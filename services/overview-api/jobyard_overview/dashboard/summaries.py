"""Reads the jobs that another job or a lane names, all at once."""

from jobyard.messages.api import JobSummary
from jobyard.service.situation import Situation
from jobyard.service.statements import Statement
from jobyard_overview.dashboard.visit import Visit
from jobyard_overview.job_views import Viewer

_VISIBLE = Statement(
    "SELECT id FROM jobyard.all_jobs WHERE id = ANY ($ids::bigint[]) AND {where} ORDER BY id"
)


async def summaries(visit: Visit, ids: list[int]) -> list[JobSummary]:
    """Those that still exist and that the visitor may see."""
    if not ids:
        return []
    catalogs, scope = await visit.catalogs(), visit.caller.jobs()
    async with visit.backend.database.snapshot() as connection:
        rows = await _VISIBLE.filled(where=str(scope)).rows(connection, ids=ids, **scope.values)
        viewer = Viewer(connection, await Situation.read(connection, catalogs), visit.caller)
        return await viewer.summaries([row["id"] for row in rows])
