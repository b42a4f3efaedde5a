"""A button that calls the API. It exists only for a visitor whose role that route takes."""

from typing import Any
from urllib.parse import quote

from msgspec import Struct

from jobyard_overview.dashboard.formats import url
from jobyard_overview.dashboard.visit import ROUTE_OF, Handler, Visit
from jobyard_overview.openapi import PREFIX


class Button(Struct, kw_only=True, omit_defaults=True):
    """With a `question`, a dialog asks first, and holds the `fields` of that name with these `values`.

    `guard` (parameters) and `revision` (If-Match) say what the reader saw, so that the API refuses the action
    if that has changed. `done` is said afterwards, and `then` is the page to go to.
    `actions.js` reads all this as JSON.
    """

    label: str
    method: str
    url: str
    done: str
    body: dict[str, Any] | None = None
    question: str = ""
    advice: str = ""
    confirm: str = ""
    fields: str = ""
    values: dict[str, Any] = {}
    guard: dict[str, Any] = {}
    revision: int | None = None
    then: str = ""
    danger: bool = False


def button(visit: Visit, handler: Handler, label: str, done: str, /, **how: Any) -> list[Button]:
    """One button or none. The route's path is filled from the visit's, and `query` is added to it."""
    if not visit.may(handler):
        return []
    route = ROUTE_OF[handler]
    parts = [
        quote(visit.path(part[1:-1]), safe="") if "{" in part else part for part in route.path.split("/")
    ]
    address = url(PREFIX + "/".join(parts), **how.pop("query", {}))
    return [Button(label=label, method=route.method, url=address, done=done, **how)]
