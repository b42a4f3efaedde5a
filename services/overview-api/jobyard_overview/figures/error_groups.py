"""Reads error groups. All that is said of one comes from the failures of the selection's tenants alone."""

from typing import Any

from asyncpg import Connection

from jobyard.messages.figures import TenantsFailures
from jobyard_overview.figures.selection import Selection
from jobyard_overview.figures.sums import sums_by
from jobyard_server.database.statements import Statements
from jobyard_server.filters import STILL_OF_ITS_GROUP

sql = Statements(__file__, still_of_its_group=STILL_OF_ITS_GROUP)

Group = dict[str, Any]
"""Fields of `ErrorDetails`."""


async def find_groups(selection: Selection, only_id: str | None = None) -> list[Group]:
    """Those with failures in the selection's hours, the largest first. One asked for by id may have none."""
    where = selection.jobs()
    if selection.tenants is None:
        where.add("tenant = ''")
    if only_id:
        where.one_of("id", [only_id])
    rows = await sql.groups.filled(where=str(where)).rows(
        selection.connection, since=None if only_id else selection.since, **where.values
    )
    sums = await sums_by(selection, "name, start", [row["id"] for row in rows], of_errors=True)
    starts = selection.starts
    positions, trends = (
        {start: n for n, start in enumerate(starts)},
        {row["id"]: [0] * len(starts) for row in rows},
    )
    for (group_id, start), each in sums.items():
        trends[group_id][positions.get(start, -1)] += each.count("e")
    span = {"since": selection.since, "period_seconds": int(selection.period.total_seconds())}
    groups = [{**row, **span, "trend": trends[row["id"]], "count": sum(trends[row["id"]])} for row in rows]
    return sorted(groups, key=lambda group: (-group["count"], group["id"]))


async def group_of_job(connection: Connection, job_id: int) -> str | None:
    group_id: str | None = await sql.of_job.value(connection, id=job_id)
    return group_id


async def in_full(selection: Selection, groups: list[Group], most_tenants: int) -> list[Group]:
    """Adds what takes too long to read for every group: its jobs, its tenants and its latest failure."""
    connection, jobs, ids = selection.connection, selection.jobs(), [group["id"] for group in groups]
    counts = await sql.jobs.filled(where=str(jobs)).rows(connection, ids=ids, **jobs.values)
    tenants = await sql.tenants.rows(
        connection, ids=ids, tenants=selection.tenants, since=selection.since, most=most_tenants
    )
    latest = await sql.latest.rows(
        connection,
        job_ids=[group.pop("last_job_id") for group in groups],
        sequences=[group.pop("last_sequence") for group in groups],
        times=[group["last_at"] for group in groups],
    )
    by_id = {
        group_id: {"failed_jobs": failed, "waiting_jobs": waiting} for group_id, failed, waiting in counts
    }
    return [
        {
            **group,
            **failure,
            **by_id.get(group["id"], {"failed_jobs": 0, "waiting_jobs": 0}),
            "tenant_count": own["tenant_count"],
            "tenants": [TenantsFailures(*each) for each in own["tenants"]],
        }
        for group, failure, own in zip(groups, latest, tenants, strict=True)
    ]
