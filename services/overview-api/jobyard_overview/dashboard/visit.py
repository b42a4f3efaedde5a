"""A page, and one visit to it. A page reaches the API's handlers with its visitor's role and scope."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import urlencode

from msgspec import Struct

from jobyard.errors import Malformed
from jobyard.messages.api import Page, Paging
from jobyard.messages.codec import convert
from jobyard.names import quoted
from jobyard_overview.calls import Call
from jobyard_overview.inputs import read_query
from jobyard_overview.routes import ROUTES, jobs, lanes

P = ParamSpec("P")
T = TypeVar("T")
Q = TypeVar("Q", bound=Struct)
Handler = Callable[..., Awaitable[object]]

ROUTE_OF = {route.handler: route for route in ROUTES}
ROUTE_OF[jobs.list_summaries] = ROUTE_OF[jobs.list_and_count] = ROUTE_OF[jobs.list_jobs]
ROUTE_OF[lanes.get_lane] = ROUTE_OF[lanes.count_blocked_lanes] = ROUTE_OF[lanes.list_lanes]


@dataclass
class Visit(Call):
    parts: dict[str, str] = field(default_factory=dict)
    """What the API's handlers find in their path, in place of the page's own."""
    queries_read: set[type] = field(default_factory=set)
    """Shared with the copies that `at` makes."""

    def path(self, name: str) -> str:
        return self.parts.get(name) or super().path(name)

    def at(self, **parts: object) -> "Visit":
        return replace(self, parts=self.parts | {name: str(value) for name, value in parts.items()})

    def may(self, handler: Handler) -> bool:
        return self.caller.token.role in ROUTE_OF[handler].roles

    async def read(
        self, handler: Callable[Concatenate[Call, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        ROUTE_OF[handler].check_role(self.caller)
        return await handler(self, *args, **kwargs)

    async def read_all(self, handler: Callable[[Call, Paging], Awaitable[Page[T]]]) -> list[T]:
        """For lists of what code or admins define, which are short."""
        page = await self.read(handler, Paging(limit=1000))
        while page.next:
            more = await self.read(handler, convert({"limit": 1000, "cursor": page.next}, Paging))
            page = Page(page.items + more.items, more.next)
        return page.items

    def query(self, kind: type[Q], *ignored: str, **defaults: object) -> Q:
        """The address's parameters, checked as the API checks its own. A form's empty field is none."""
        self.queries_read.add(kind)
        given = [
            (name, value)
            for name, value in self.request.query.items()
            if name not in ignored and (value or name not in kind.__struct_fields__)
        ]
        usual = [(name, str(value)) for name, value in defaults.items() if name not in dict(given)]
        return read_query([*usual, *given], kind)

    def check_query_was_read(self) -> None:
        if self.request.query and not self.queries_read:
            raise Malformed(
                f"unknown parameter {quoted(next(iter(self.request.query)))}: this page takes none"
            )

    def link(self, **changes: object) -> str:
        """This page's first rows, with some parameters changed. None takes one out."""
        changes = {"cursor": None} | changes
        kept = [(name, value) for name, value in self.request.query.items() if value and name not in changes]
        query = urlencode(kept + [(name, value) for name, value in changes.items() if value is not None])
        return self.request.rel_url.raw_path + (f"?{query}" if query else "")


@dataclass
class View:
    template: str
    title: str
    values: dict[str, Any]


Show = Callable[[Visit], Awaitable[View]]


@dataclass(frozen=True)
class Screen:
    """`section` is its place in the navigation. Forms are not live: they change only by being saved."""

    path: str
    section: str
    show: Show
    live: bool


class Screens(list[Screen]):
    def add(self, path: str, section: str, *, live: bool = True) -> Callable[[Show], Show]:
        def register(show: Show) -> Show:
            self.append(Screen(path, section, show, live))
            return show

        return register
