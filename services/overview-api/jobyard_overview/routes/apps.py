"""Apps and their job types, with their settings."""

from asyncpg import Record

from jobyard.errors import NotFound
from jobyard.messages.api import Definition, Page, Paging
from jobyard.messages.codec import decode
from jobyard.messages.settings import Kind
from jobyard.names import quoted
from jobyard.service.statements import Statements
from jobyard_overview.access import ANYONE
from jobyard_overview.calls import Call, Routes

routes = Routes()
sql = Statements(__file__)


@routes.add("GET", "/apps", ANYONE)
async def list_apps(call: Call, query: Paging) -> Page[Definition]:
    return await _page(call, "app", None, query)


@routes.add("GET", "/apps/{app}", ANYONE)
async def get_app(call: Call) -> Definition:
    return await _one(call, "app", call.path("app"))


@routes.add("GET", "/apps/{app}/types", ANYONE)
async def list_types(call: Call, query: Paging) -> Page[Definition]:
    return await _page(call, "type", (await get_app(call)).name, query)


@routes.add("GET", "/apps/{app}/types/{name}", ANYONE)
async def get_type(call: Call) -> Definition:
    return await _one(call, "type", call.path("name"))


async def _page(call: Call, kind: Kind, app: str | None, paging: Paging) -> Page[Definition]:
    rows = await _rows(call, kind, app, None, paging.cursor or "", paging.limit + 1)
    items = [_definition(row) for row in rows[: paging.limit]]
    return Page(items, items[-1].name if len(rows) > paging.limit else None)


async def _one(call: Call, kind: Kind, name: str) -> Definition:
    if rows := await _rows(call, kind, call.path("app"), name, "", 1):
        return _definition(rows[0])
    raise NotFound(f"there is no {kind} {quoted(name)}")


async def _rows(
    call: Call, kind: Kind, app: str | None, name: str | None, after: str, most: int
) -> list[Record]:
    async with call.backend.database.connection() as connection:
        catalogs = await call.backend.catalogs.current(connection)
        apps = [each for each in catalogs if call.caller.sees_app(each) and app in (None, each)]
        return await sql.definitions.rows(
            connection, kind=kind, apps=apps, name=name, after=after, most=most, system=call.caller.is_admin
        )


def _definition(row: Record) -> Definition:
    return Definition(
        app=row["app"],
        name=row["name"],
        version=row["version"],
        defaults=row["defaults"],
        overrides=row["overrides"],
        settings=row["defaults"] | row["overrides"],
        args_schema=row["args_schema"] and decode(row["args_schema"], dict),
    )
