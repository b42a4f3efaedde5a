"""Reading apps and their job types."""

from jobyard.messages.api import Page, Paging
from jobyard.messages.definitions import Definition, TypeView
from jobyard_overview.access import ANYONE
from jobyard_overview.calls import Call, Routes
from jobyard_overview.definition_views import views
from jobyard_overview.definitions import page_of, show

routes = Routes()


@routes.add("GET", "/apps", ANYONE)
async def list_apps(call: Call, query: Paging) -> Page[Definition]:
    catalogs = [
        catalog for app, catalog in sorted((await call.catalogs()).items()) if app > (query.cursor or "")
    ]
    async with call.backend.database.connection() as connection:
        items = [(await views(connection, catalog, [catalog.own]))[0] for catalog in catalogs[: query.limit]]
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
