"""The operators' commands reach Jobyard through its HTTP API."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from msgspec import Raw

from jobyard.messages.api import Page
from jobyard.messages.codec import decode, encode

if TYPE_CHECKING:
    from jobyard.client.http import Api

T = TypeVar("T")


def with_api(work: "Callable[[Api], Awaitable[T]]") -> T:
    from jobyard.client.http import Api

    async def run() -> T:
        async with Api(patience=5) as api:
            return await work(api)

    return asyncio.run(run())


def path(*parts: object) -> str:
    return "".join(f"/{quote(str(part), safe='', errors='replace')}" for part in parts)


def call(method: str, route: str, body: object = None, **query: Any) -> bytes:
    given = {name: str(value) for name, value in query.items() if value}
    return with_api(
        lambda api: api.call(method, route, None if body is None else encode(body), query=given)
    ).body


def all_items(route: str) -> bytes:
    """Every page of a list, as one JSON array."""
    items: list[Raw] = []
    page: Page[Raw] | None = None
    while page is None or page.next:
        page = decode(call("GET", route, limit=1000, cursor=page and page.next), Page[Raw])
        items += page.items
    return encode(items)
