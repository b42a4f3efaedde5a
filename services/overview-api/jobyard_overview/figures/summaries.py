"""Puts what has ended together with what waits and runs now, for types and for tenants."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from jobyard.messages.figures import EndedInPeriod, Figures, LimitInForce, TenantFigures, TypeFigures
from jobyard_overview.figures.selection import Selection
from jobyard_overview.figures.sums import Sums, sums_by
from jobyard_server.database.statements import Statements

_UNFINISHED = """
    count(*) FILTER (WHERE state = 'waiting'), count(*) FILTER (WHERE state = 'running'),
    coalesce(sum(coalesce(slots_taken, slots)) FILTER (WHERE state = 'running' AND claiming IS NULL), 0)
"""
sql = Statements(__file__, unfinished=_UNFINISHED)


class _Unfinished(NamedTuple):
    waiting: int = 0
    running: int = 0
    slots: int = 0


async def in_all(selection: Selection, limits: list[LimitInForce]) -> Figures:
    by_start = await sums_by(selection, "start", selection.names)
    unfinished, slots = (await _unfinished_by_type(selection)).values(), await _slots_by_app(selection)
    return Figures(
        **_summary(selection, by_start.values(), unfinished, sum(slots.values())),
        period_seconds=int(selection.period.total_seconds()),
        periods=[EndedInPeriod(start=start, **by_start[start,].as_ended()) for start in selection.starts],
        releases=await selection.rollouts(selection.apps),
        limits=limits,
    )


async def of_types(selection: Selection) -> list[TypeFigures]:
    sums = await sums_by(selection, "app, name", selection.names)
    unfinished, slots = await _unfinished_by_type(selection), await _slots_by_app(selection)

    def summary(app: str, names: list[str]) -> dict[str, Any]:
        now = [unfinished.get((app, name), _Unfinished()) for name in names]
        return _summary(selection, [sums[app, name] for name in names], now, slots.get(app))

    return [
        TypeFigures(app=app, type=type, **summary(app, names))
        for (app, type), names in selection.types.items()
    ]


async def of_tenants(
    selection: Selection, text: str | None, after: tuple[int, str], most: int
) -> list[TenantFigures]:
    """Those with the most unfinished jobs first, then by name. `after` is such a count and a name."""
    where = selection.jobs()
    if text:
        where.add('strpos(lower(tenant COLLATE "default"), lower($text)) > 0', text=text)
    rows = await sql.tenants.filled(where=str(where)).rows(
        selection.connection, jobs=after[0], name=after[1], most=most, **where.values
    )
    listed = replace(selection, tenants=[row["tenant"] for row in rows])
    sums, slots = await sums_by(listed, "tenant", selection.names), await _slots_by_app(selection)
    return [
        TenantFigures(
            tenant=name, **_summary(selection, [sums[name,]], [_Unfinished(*now)], sum(slots.values()))
        )
        for name, *now in rows
    ]


async def _unfinished_by_type(selection: Selection) -> dict[tuple[str, str], _Unfinished]:
    where = selection.jobs()
    rows = await sql.types.filled(where=str(where)).rows(selection.connection, **where.values)
    return {(app, name): _Unfinished(*now) for app, name, *now in rows}


async def _slots_by_app(selection: Selection) -> dict[str, int]:
    return dict(map(tuple, await sql.slots.rows(selection.connection, apps=selection.apps)))


def _summary(
    selection: Selection, sums: Iterable[Sums], unfinished: Iterable[_Unfinished], all_slots: int | None
) -> dict[str, Any]:
    """The fields of `Summary`, for all of these parts together."""
    ended, hours = Sums.of(sums).as_ended(), (selection.now - selection.since) / timedelta(hours=1)
    now = _Unfinished(*map(sum, zip(*unfinished, strict=True)))
    return {
        **ended,
        **now._asdict(),
        "since": selection.since,
        "completed_per_hour": float(f"{ended['completed'] / hours:.3g}"),
        # A handler that awaits another job lends out its slots, so more can be taken than there are.
        "slot_share": min(now.slots / all_slots, 1) if all_slots else None,
    }
