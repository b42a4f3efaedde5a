"""Reading apps, their job types and their backlog."""

from jobyard.errors import Forbidden
from jobyard.messages.api import Backlog, BacklogForecast, BacklogQuery, MoreSlots, Page, Paging
from jobyard.messages.definitions import Definition, TypeView
from jobyard_overview.access import ANYONE, READERS
from jobyard_overview.backlog import Scope, backlogs
from jobyard_overview.calls import Call, Routes
from jobyard_overview.definition_views import views
from jobyard_overview.definitions import find, page_of, show
from jobyard_overview.waiting.backlog_forecast import forecast_backlog
from jobyard_server.situation import Situation

routes = Routes()


@routes.add("GET", "/apps", ANYONE)
async def list_apps(call: Call, query: Paging) -> Page[Definition]:
    catalogs = [
        catalog for app, catalog in sorted((await call.catalogs()).items()) if app > (query.cursor or "")
    ]
    async with call.backend.database.connection() as connection:
        items = [
            (await views(connection, call.caller, catalog, [catalog.own]))[0]
            for catalog in catalogs[: query.limit]
        ]
    return Page(items, items[-1].name if len(catalogs) > query.limit else None)


@routes.add("GET", "/apps/{app}", ANYONE)
async def get_app(call: Call) -> Definition:
    return await show(call, "app", Definition)


@routes.add("GET", "/apps/{app}/types", ANYONE)
async def list_types(call: Call, query: Paging) -> Page[TypeView]:
    return await page_of(call, "type", query)


@routes.add("GET", "/apps/{app}/types/{name}", ANYONE)
async def get_type(call: Call) -> TypeView:
    return await show(call, "type", TypeView)


@routes.add("GET", "/apps/{app}/backlog", READERS)
async def get_backlog(call: Call, query: BacklogQuery) -> Backlog:
    """For autoscalers."""
    catalog = (await find(call, "type", query.type) if query.type else await find(call, "app"))[0]
    types = [query.type, *catalog.aliases_of(query.type)] if query.type else None
    scope = Scope(types, call.caller.token.tenants, with_system=call.caller.is_admin)
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, {catalog.app: catalog})
        parts = (await backlogs(connection, situation, scope)).values()
    return Backlog(
        ready_slots=sum(part.ready_slots for part in parts),
        running_slots=sum(part.running_slots for part in parts),
        oldest_ready_seconds=max((part.oldest_ready_seconds for part in parts), default=0),
        ready_jobs=sum(part.ready_jobs for part in parts),
        running_jobs=sum(part.running_jobs for part in parts),
        is_lower_bound=any(part.is_lower_bound for part in parts),
    )


@routes.add("GET", "/apps/{app}/backlog/forecast", READERS)
async def get_backlog_forecast(call: Call, query: MoreSlots) -> BacklogForecast:
    """When the jobs that are due will have run, with the slots that the app has or with more."""
    catalog = (await find(call, "app"))[0]
    if not call.caller.sees_all_tenants:
        raise Forbidden("this counts every tenant's jobs, and your access is limited to some tenants")
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, {catalog.app: catalog})
        return await forecast_backlog(
            connection, situation, catalog, query.more_slots, with_system=call.caller.is_admin
        )
