"""How types and tenants are doing, over up to 30 days."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jobyard.errors import Malformed
from jobyard.messages.api import Page
from jobyard.messages.figures import (
    Figures,
    FiguresQuery,
    TenantFigures,
    TenantFiguresQuery,
    TypeFigures,
    TypeFiguresQuery,
)
from jobyard_overview.access import READERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.figures import summaries
from jobyard_overview.figures.selection import Selection
from jobyard_overview.figures.tenant_limits import limits_on
from jobyard_server.situation import Situation

routes = Routes()

_MORE_JOBS_THAN_ANY = 10**17


@routes.add("GET", "/figures", READERS)
async def get_figures(call: Call, query: FiguresQuery) -> Figures:
    """Of a type, a tenant, both or neither, in all and period by period. They lag by a few seconds."""
    catalogs, limits = await call.catalogs(), []
    async with selecting(call, query) as selection:
        if query.tenant:
            limits = await limits_on(selection, await Situation.read(selection.connection, catalogs))
        return await summaries.in_all(selection, limits)


@routes.add("GET", "/figures/types", READERS)
async def list_type_figures(call: Call, query: TypeFiguresQuery) -> Page[TypeFigures]:
    """By app and name."""
    asked = FiguresQuery(hours=query.hours, app=query.app, system=query.system, tenant=query.tenant)
    after, text = tuple((query.cursor or "").split("/", 1)), (query.q or "").lower()
    async with selecting(call, asked) as selection:
        found = [each for each in selection.types if each > after and text in each[1].lower()]
        selection.types = {each: selection.types[each] for each in found[: query.limit]}
        items = await summaries.of_types(selection)
    return Page(items, "/".join(found[query.limit - 1]) if len(found) > query.limit else None)


@routes.add("GET", "/figures/tenants", READERS)
async def list_tenant_figures(call: Call, query: TenantFiguresQuery) -> Page[TenantFigures]:
    """The tenants of the past 30 days: those with the most unfinished jobs first, and then by name."""
    if not (
        after := re.fullmatch(r"([0-9]{1,18})/(.*)", query.cursor or f"{_MORE_JOBS_THAN_ANY}/", re.DOTALL)
    ):
        raise Malformed("cursor: pass the `next` of the page before")
    async with selecting(
        call, FiguresQuery(hours=query.hours, app=query.app, system=query.system)
    ) as selection:
        found = await summaries.of_tenants(selection, query.q, (int(after[1]), after[2]), query.limit + 1)
    if len(found) <= query.limit:
        return Page(found)
    last = found[query.limit - 1]
    return Page(found[: query.limit], f"{last.waiting + last.running}/{last.tenant}")


@asynccontextmanager
async def selecting(call: Call, query: FiguresQuery) -> AsyncIterator[Selection]:
    catalogs = await call.catalogs()
    async with call.backend.database.snapshot() as connection:
        yield await Selection.of(connection, call.caller, catalogs, query)
