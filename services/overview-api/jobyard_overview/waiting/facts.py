"""What forecasts know of single jobs and their lanes. Times are seconds from now; infinity is never."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from math import inf
from typing import Any, NamedTuple

from asyncpg import Connection, Record

from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statements
from jobyard_server.ordering.rotation import BucketKey

JOB_COLUMNS = (
    "id, app, type, queue, key, tenant, slots, priority, newest_only, gate_keys, state, reason, paused,"
    " created_at, run_at, due_at, lane_tenant, lane_role, lane_position, system, started_by"
)

sql = Statements(__file__, job=JOB_COLUMNS)

Facts = Record | Mapping[str, Any]


class LaneName(NamedTuple):
    queue: str
    tenant: str
    key: str


def lane_of(job: Facts) -> LaneName:
    return LaneName(job["queue"] or "", job["lane_tenant"] or "", job["key"] or "")


def bucket_of(job: Facts) -> BucketKey:
    return BucketKey(
        job["type"],
        job["queue"] or "",
        job["slots"],
        job["priority"],
        job["newest_only"],
        job["tenant"] or "",
        job["gate_keys"] or "",
    )


def facts_of(app: str, key: BucketKey) -> dict[str, Any]:
    """What all jobs of the bucket have in common."""
    return dict(zip(key._fields, key, strict=True), app=app)


async def read_facts(connection: Connection, ids: list[int]) -> list[Record]:
    return await sql.by_ids.rows(connection, ids=ids) if ids else []


async def read_dependents(connection: Connection, ids: list[int], most: int) -> list[Record]:
    """So many of those that wait for these jobs, directly or through others."""
    rows = await sql.dependents.rows(connection, ids=ids, most=most) if ids else []
    return await read_facts(connection, [row["id"] for row in rows])


async def read_inbox(connection: Connection, apps: Iterable[str], most: int) -> list[Record]:
    rows = await sql.in_inbox.rows(connection, apps=list(apps), most=most)
    return await sql.entries.rows(connection, ids=[row["id"] for row in rows]) if rows else []


async def read_followers(
    connection: Connection, app: str, firsts: Sequence[Facts], most: int
) -> list[Record]:
    """So many behind each of these jobs, in their lanes' order."""
    queue, tenant, key = zip(*map(lane_of, firsts), strict=True)
    positions = [job["lane_position"] for job in firsts]
    return await sql.followers.rows(
        connection, app=app, most=most, lane_position=positions, queue=queue, lane_tenant=tenant, key=key
    )


async def read_spacings(
    connection: Connection, catalog: Catalog, jobs: Sequence[Facts]
) -> dict[LaneName, float]:
    """The time that the rate limit of each of these jobs' lanes puts between two starts."""
    rates: dict[LaneName, int | None] = {}
    for lane in map(lane_of, jobs):
        rates[lane] = catalog.queues[lane.queue].settings.rate_limit if lane.queue in catalog.queues else None
    for row in await sql.lane_rates.over(connection, list(rates), app=catalog.app):
        rates[LaneName(*row[:3])] = row["rate_limit"]
    return {lane: 0 if rate is None else 3600 / rate if rate else inf for lane, rate in rates.items()}


def seconds_until(time: datetime | None, now: datetime) -> float:
    return max((time - now).total_seconds(), 0) if time else inf


def time_in(seconds: float, now: datetime) -> datetime | None:
    furthest = (datetime.max.replace(tzinfo=now.tzinfo) - now).days * 86400
    return now + timedelta(seconds=seconds) if seconds < furthest else None
