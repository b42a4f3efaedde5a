"""Finds the waiting jobs that may be the next to start, among however many there are."""

from collections.abc import Iterator
from typing import Any

from jobyard.messages.leases import MOST_SLOTS
from jobyard.messages.settings import SYSTEM
from jobyard_overview.waiting.line import Line
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where
from jobyard_server.situation import Situation

sql = Statements(
    __file__,
    line_order="hindrance, takes_slots, priority, round, served_at NULLS FIRST, party_due_at, party_id",
)


async def front_of(line: Line, where: Where, most: int) -> list[int]:
    """The ids from which to pick the first `most` to start: due jobs in the line's order, then the others."""
    connection, condition, values = line.connection, str(where), {**where.values, "most": most}
    order, gated = line.order(), line.situation.gated()
    due = await sql.due.filled(where=condition).rows(
        connection,
        types=list(_types(line.situation, order["closed"], gated["gated_types"])),
        **order,
        **values,
        gated_tenants=gated["gated_tenants"],
    )
    ids = [row["id"] for row in due]
    # Finding the others reads every waiting job once more, and behind a full line they would not show.
    if sum(row["is_free"] for row in due) < most:
        in_inbox = await sql.in_inbox.filled(where=condition).rows(connection, **values)
        not_due = await sql.not_due.filled(where=condition).rows(connection, leading=ids, **values)
        ids += [row["id"] for row in (*in_inbox, *not_due)]
    return ids


def _types(situation: Situation, closed: list[str], gated_by_tenant: list[str]) -> Iterator[dict[str, Any]]:
    """What each type's jobs wait for. Types that the same servers take have the same `pool`."""
    pools: dict[tuple[str, ...], int] = {}
    for app, catalog in situation.catalogs.items():
        servers = [each for each in situation.servers if each["app"] == app]
        for type, defined in catalog.types.items():
            by_tenant, settings = type in gated_by_tenant, defined.settings
            for newest_only in (False, True):
                kind = {"app": app, "type": type, "newest_only": newest_only, "slots": 0}
                sizes = {each["id"]: each["slots"] for each in servers if situation.takes(each, kind)}
                yield kind | {
                    "pool": pools.setdefault(tuple(sizes), len(pools)),
                    # The schedulers run the built-in jobs themselves.
                    "most_slots": MOST_SLOTS if app == SYSTEM else max(sizes.values(), default=None),
                    "type_is_shut": f"{app}.{type}" in closed,
                    "limited": settings.concurrency is not None or bool(settings.limit),
                    "is_split": by_tenant,
                }
