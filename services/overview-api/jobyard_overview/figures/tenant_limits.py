"""The limits and pauses that a tenant's unfinished jobs are under, and how many jobs each holds back."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from asyncpg import Record

from jobyard.messages.figures import LimitInForce
from jobyard_overview.figures.selection import Selection
from jobyard_server.database.statements import Statements
from jobyard_server.limits.words import allowance, subject_of
from jobyard_server.situation import Situation

sql = Statements(__file__)


async def limits_on(selection: Selection, situation: Situation) -> list[LimitInForce]:
    """Those that hold back the most jobs first."""
    where, held = selection.jobs(), Counter[tuple[str, str, Any, str]]()
    rows = await sql.unfinished.filled(where=str(where)).rows(selection.connection, **where.values)
    await situation.read_starts(selection.connection, rows)
    for jobs in rows:
        for kind, description, count in _limits(situation, jobs):
            held[jobs["app"], jobs["type"], kind, description] += count
    return [
        LimitInForce(app=app, type=type, kind=kind, description=description, holds=count)
        for (app, type, kind, description), count in held.most_common()
    ]


def _limits(situation: Situation, jobs: Record) -> Iterator[tuple[str, str, int]]:
    """Each held job counts for one limit: the one that `Situation.reason` gives."""
    catalog, passage = situation.catalogs[jobs["app"]], situation.passage(jobs)
    closed = None if passage.room else passage.key
    for gate in situation.gates_of(jobs):
        key, holds = gate.key, jobs["due"] if gate.key == closed else 0
        if key.kind == "paused" and key == closed:
            whose = f"Its queue {key.name}" if key.owner == "queue" else f"The {key.owner}"
            yield "paused", f"{whose} is paused", jobs["waiting"]
        elif key.kind == "back_off" and situation.gates[catalog.app].back_off_at(key):
            yield "back_off", f"A back-off of {subject_of(key)}", holds
        elif key.kind not in ("paused", "back_off"):
            kind = key.kind if key.tenant is None else f"tenant_{key.kind.removeprefix('tenant_')}"
            yield kind, f"The limit {key.name}: " * (key.owner == "limit") + allowance(catalog, gate), holds
    if jobs["paced"] and passage.reason != "paused":
        yield "lane_rate", f"The rate limits of lanes in the queue {jobs['queue']}", jobs["paced"]
