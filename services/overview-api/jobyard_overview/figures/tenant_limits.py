"""The limits and pauses that a tenant's unfinished jobs are under, and how many jobs each holds back."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from asyncpg import Record

from jobyard.messages.figures import LimitInForce
from jobyard.names import counted
from jobyard_overview.figures.selection import Selection
from jobyard_server.database.statements import Statements
from jobyard_server.situation import Situation

sql = Statements(__file__)


async def limits_on(tenant: str, selection: Selection, situation: Situation) -> list[LimitInForce]:
    """Those that hold back the most jobs first."""
    where, held = selection.jobs(), Counter[tuple[str, str, Any, str]]()
    for jobs in await sql.unfinished.filled(where=str(where)).rows(selection.connection, **where.values):
        for kind, description, count in _limits(situation, tenant, jobs):
            held[jobs["app"], jobs["type"], kind, description] += count
    return [
        LimitInForce(app=app, type=type, kind=kind, description=description, holds=count)
        for (app, type, kind, description), count in held.most_common()
    ]


def _limits(situation: Situation, tenant: str, jobs: Record) -> Iterator[tuple[str, str, int]]:
    """Each held job counts for one limit: the one that `Situation.reason` gives."""
    catalog, type, queue = situation.catalogs[jobs["app"]], jobs["type"], jobs["queue"]
    gates, is_paused = situation.gates.get(catalog.app), False
    if gates and type in catalog.types:
        settings, passage = catalog.types[type].settings, gates.passage(type, queue, tenant)
        reason = None if passage.room else passage.reason
        if is_paused := reason == "paused":
            paused = f"Its queue {queue}" if gates.pause(type, None).room else "The type"
            yield "paused", f"{paused} is paused", jobs["waiting"]
        at_limit = jobs["due"] if reason == "concurrency_limit" else 0
        is_own = settings.tenant_concurrency == 0 or gates.passage(type, queue, None).room > 0
        if (most := settings.concurrency) is not None:
            yield "concurrency", f"{counted(most, 'job')} at once, of all tenants", 0 if is_own else at_limit
        if (most := settings.tenant_concurrency) is not None:
            yield "tenant_concurrency", f"{counted(most, 'job')} at once for each tenant", at_limit * is_own
        if (limit := catalog.limits.get(settings.limit or "")) and limit.settings.rate:
            kind, whom = (
                ("tenant_rate", "each tenant") if limit.settings.per_tenant else ("rate", "all tenants")
            )
            yield (
                kind,
                f"The limit {limit.name}: {limit.settings.rate} for {whom}",
                jobs["due"] if reason == "rate_limit" else 0,
            )
    if jobs["paced"] and not is_paused:
        yield "lane_rate", f"The rate limits of lanes in the queue {queue}", jobs["paced"]
