"""The operators' commands reach Jobyard through its HTTP API."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode

from msgspec import Raw

from jobyard import limits
from jobyard.errors import TooLarge
from jobyard.messages.api import Page
from jobyard.messages.codec import decode, encode
from jobyard.messages.definitions import Definition

if TYPE_CHECKING:
    from jobyard.client.http import Api

T = TypeVar("T")

# The API's server refuses a request line of over 8,190 bytes, with a 400 that has no problem document.
_LONGEST_ADDRESS = 8_100


def with_api(work: "Callable[[Api], Awaitable[T]]") -> T:
    from jobyard.client.http import Api

    async def run() -> T:
        async with Api(patience=5) as api:
            return await work(api)

    return asyncio.run(run())


def path(*parts: object) -> str:
    return "".join(f"/{quote(str(part), safe='', errors='replace')}" for part in parts)


def address_of(route: str, **query: Any) -> str:
    """Of the query, None and False are left out. An empty value is sent, for the API to refuse."""
    given = {name: value for name, value in query.items() if value is not None and value is not False}
    address = f"{route}?{urlencode(given, doseq=True, errors='replace')}".removesuffix("?")
    if len(address) > _LONGEST_ADDRESS:
        raise TooLarge(
            f"the names and filters make a URL of {len(address):,} characters, which is past the limit of"
            f" {_LONGEST_ADDRESS:,}: give shorter or fewer ones"
        )
    return address


def call(method: str, route: str, body: object = None, revision: int | None = None, **query: Any) -> bytes:
    address, data = address_of(route, **query), None if body is None else encode(body)
    headers = None if revision is None else {"If-Match": f'"{revision}"'}
    return with_api(lambda api: api.call(method, address, data, headers=headers)).body


def first_items(route: str, most: int, **query: Any) -> tuple[bytes, bool]:
    """A list's first items as one JSON array, and whether it has more."""
    items, cursor = list[Raw](), None
    while True:
        paging: dict[str, Any] = {"limit": min(most - len(items), limits.PAGE_ROWS), "cursor": cursor}
        page = decode(call("GET", route, **query, **paging), Page[Raw])
        items += page.items
        if not (cursor := page.next) or len(items) >= most:
            return encode(items), bool(cursor)


def all_items(route: str, **query: Any) -> bytes:
    return first_items(route, sys.maxsize, **query)[0]


def items_of_apps(app: str | None, collection: str) -> bytes:
    """The types, queues or limits of one app, or of every app."""
    apps = [each.name for each in decode(all_items("/apps"), list[Definition])] if app is None else [app]
    return encode(
        [item for each in apps for item in decode(all_items(path("apps", each, collection)), list[Raw])]
    )
