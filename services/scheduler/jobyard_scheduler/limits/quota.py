"""Refuses enqueues past a tenant's quota, and keeps the counts by which the SQL functions do the same."""

from collections import Counter
from collections.abc import Iterable

from asyncpg import Connection

from jobyard.errors import Full
from jobyard.messages.jobs import NewJob
from jobyard.names import quoted
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.limits.waiting import WaitingCounts
from jobyard_server.database.statements import Statements, Writes

sql = Statements(__file__)

JOBS_COUNTED_AT_ONCE = 20_000
_ALL_IDS = 2**53


def over_quota(turn: Turn, jobs: Iterable[NewJob]) -> Full | None:
    catalog = turn.catalog
    for tenant, count in Counter(new.tenant for new in jobs if new.tenant).items():
        most = catalog.settings_for(tenant, catalog.own).tenant_max_waiting
        if most is not None and turn.state.waiting.jobs[tenant] + count > most:
            return Full(
                f"tenant {quoted(tenant)} would have more than {most} waiting jobs in {catalog.app}:"
                " try again once some have started, or have an admin raise its tenant_max_waiting"
            )
    return None


async def load_counts(connection: Connection, app: str) -> WaitingCounts:
    jobs = Counter({row["tenant"]: row["jobs"] for row in await sql.counts.rows(connection, app=app)})
    return WaitingCounts(jobs, jobs.pop("", 0))


async def count_earlier_jobs(turn: Turn) -> None:
    """When an app gets its first quota, a batch in each turn. It must come before any change to a job."""
    counts = turn.state.waiting
    if turn.catalog.has_quota and counts.counted_to < _ALL_IDS:
        rows = await sql.count.rows(
            await turn.connection(), app=turn.app, after=counts.counted_to, most=JOBS_COUNTED_AT_ONCE
        )
        for row in (row for row in rows if row["tenant"]):
            counts.add(row["tenant"], row["jobs"])
        has_more = sum(row["jobs"] for row in rows) == JOBS_COUNTED_AT_ONCE
        counts.counted_to = max(row["last_id"] for row in rows) if has_more else _ALL_IDS
        counts.unwritten.add("")
        turn.is_unfinished |= has_more
    elif counts.counted_to and not turn.catalog.has_quota:
        turn.state.waiting = WaitingCounts(unwritten={"", *counts.jobs})


def add_writes(writes: Writes, turn: Turn) -> None:
    counts = turn.state.waiting
    if counts.unwritten:
        tenants, counts.unwritten = list(counts.unwritten), set()
        jobs = [counts.jobs[tenant] if tenant else counts.counted_to for tenant in tenants]
        for statement in (sql.write, sql.delete):
            writes.add(statement, app=turn.app, tenant=tenants, jobs=jobs)
