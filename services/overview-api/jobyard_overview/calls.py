"""A route, and one call of it."""

import asyncio
import hashlib
import re
import secrets
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

from aiohttp import web
from msgspec import UNSET, Struct, structs

from jobyard import limits
from jobyard.bus import Bus
from jobyard.errors import Forbidden, Invalid, Malformed, Unavailable
from jobyard.messages.changes import Perishable
from jobyard.messages.codec import convert, encode
from jobyard.messages.fields import Text
from jobyard.messages.tokens import Role
from jobyard.values import storable
from jobyard_overview import inputs
from jobyard_overview.access import Caller
from jobyard_overview.events.reading import News
from jobyard_overview.outages import Outages
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.loading import Catalogs
from jobyard_server.database.pool import Database

T = TypeVar("T")
H = TypeVar("H", bound=Callable[..., Awaitable[object]])

_PATIENCE_SECONDS = 10


@dataclass
class Backend:
    database: Database
    bus: Bus
    catalogs: Catalogs = field(default_factory=Catalogs)
    news: News = field(default_factory=News)
    event_readers: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))
    """Taken for a connection that reads the event log, so that the rest of the pool is left to the API."""
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the service stops, for the streams that would otherwise hold it up."""

    def __post_init__(self) -> None:
        self.outages = Outages(self.bus)

    async def ask(self, subject: str, message: object, answer: type[T]) -> T:
        if isinstance(message, Perishable):
            async with self.database.connection() as connection:
                now = await connection.fetchval("SELECT now()")
            message = structs.replace(message, deadline=now + timedelta(seconds=_PATIENCE_SECONDS))
        earlier_connections = self.bus.connections - self.bus.connected
        try:
            return await self.bus.request(subject, encode(message), answer, _PATIENCE_SECONDS)
        except Unavailable as error:
            if self.bus.connections == earlier_connections:
                raise Unavailable("NATS cannot be reached, so nothing was done") from None
            service = "settings-service" if subject.startswith("jobyard.settings.") else "scheduler"
            cause = str(error).partition(" s: ")[2] if self.bus.connected else "NATS cannot be reached"
            raise Unavailable(
                f"the {service} has not confirmed this within {_PATIENCE_SECONDS:g} s ({cause})."
                " It may have happened, or may still happen: look before you try again"
            ) from None


@dataclass
class Call:
    request: web.Request
    caller: Caller
    backend: Backend
    status: int
    headers: dict[str, str] = field(default_factory=dict)

    def path(self, name: str) -> str:
        return storable(self.request.match_info[name], limits.NOTE_CHARS)

    @property
    def idempotency_key(self) -> str | None:
        key = self.request.headers.get("Idempotency-Key")
        try:
            return key and convert(key.encode().decode(), Text)
        except (Invalid, UnicodeError):
            raise Malformed("Idempotency-Key: give UTF-8 text of up to 256 characters") from None

    @property
    def request_key(self) -> str:
        """Makes a command safe to send twice: from here, and with an Idempotency-Key, from the caller."""
        key = self.idempotency_key
        return digest(self.request.method, self.request.path, key) if key else secrets.token_hex(12)

    @property
    def edit(self) -> dict[str, Any]:
        """What every request to the settings-service starts with."""
        return {"by": self.caller.origin.started_by, "key": self.request_key}

    @property
    def revision(self) -> int | None:
        """From If-Match. A tag that is none of Jobyard's matches no revision."""
        tag = self.request.headers.get("If-Match", "*").strip()
        number = re.fullmatch(r'(?:W/)?"?([0-9]{1,18})"?', tag)
        return None if tag == "*" else int(number[1]) if number else -1

    async def catalogs(self) -> dict[str, Catalog]:
        """Of the apps that the caller sees."""
        async with self.backend.database.connection() as connection:
            catalogs = await self.backend.catalogs.current(connection)
        return {app: catalog for app, catalog in catalogs.items() if self.caller.sees_app(app)}

    async def ask(self, subject: str, message: object, answer: type[T]) -> T:
        return await self.backend.ask(subject, message, answer)


@dataclass(frozen=True)
class Route:
    """A handler's `body` and `query` parameters and its return type say what the route takes and gives."""

    method: str
    path: str
    roles: tuple[Role, ...]
    status: int
    handler: Callable[..., Awaitable[object]]
    types: dict[str, Any]

    def check_role(self, caller: Caller) -> None:
        if caller.token.role not in self.roles:
            raise Forbidden(f"this needs the role {' or '.join(self.roles)}; yours is {caller.token.role}")

    async def answer(self, call: Call) -> web.StreamResponse:
        given = await inputs.given_to(call.request, self.path, self.types)
        if call.request.body_exists:
            # A sender can hold its body back until long after its token or its session has ended.
            await call.caller.confirm()
        value = await self.handler(call, **given)
        if isinstance(value, web.StreamResponse):
            return value
        if value is None:
            return web.Response(status=call.status)
        return web.Response(
            status=call.status, body=encode(value), content_type="application/json", headers=call.headers
        )


class Routes(list[Route]):
    def add(self, method: str, path: str, roles: tuple[Role, ...], status: int = 200) -> Callable[[H], H]:
        def register(handler: H) -> H:
            self.append(Route(method, path, roles, status, handler, typing.get_type_hints(handler)))
            return handler

        return register


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:40]


def given_fields(body: Struct) -> dict[str, Any]:
    """Those that the caller sent, nulls among them."""
    return {name: value for name, value in structs.asdict(body).items() if value is not UNSET}
