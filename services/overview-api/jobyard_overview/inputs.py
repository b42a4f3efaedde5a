"""Reads what a request gives, and refuses whatever its route would not use."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

from aiohttp import web
from msgspec import Struct, inspect

from jobyard import limits
from jobyard.errors import Invalid, Malformed, TooLarge
from jobyard.messages.codec import convert, decode
from jobyard.messages.field_types import field_types
from jobyard.names import quoted

T = TypeVar("T", bound=Struct)


class Header(NamedTuple):
    name: str
    routes: str
    """A pattern for the routes that honour it, each as its method and path."""
    meaning: str


_HEADERS = (
    Header("Idempotency-Key", "(?!GET).*", "A repeat with the same key does nothing more"),
    Header("Request-Key", "POST /jobs", "A resend with the same key gets the first status, 201 or 200"),
    Header(
        "If-Match",
        r"(?!GET).*/(settings|overrides|tasks/\{name\}|lanes"
        r"|((types|queues)/\{name\}|tenant)/(pause|resume))",
        "The ETag that the change is based on",
    ),
    Header("Last-Event-ID", "GET /events", "Where to go on from"),
)
_REFUSED_UNLESS_HONOURED = (*(each.name for each in _HEADERS), "If-Unmodified-Since", "If-None-Match")
# A read is safe to repeat as it is, and a whole answer is a right one for a cache that asks If-None-Match.
_HARMLESS_IN_A_READ = ("Idempotency-Key", "If-None-Match")


@cache
def headers_of(method: str, path: str) -> list[Header]:
    return [each for each in _HEADERS if re.fullmatch(each.routes, f"{method} {path}")]


async def given_to(request: web.Request, path: str, types: dict[str, Any]) -> dict[str, object]:
    """The `query` and the `body`, as far as `types` has them."""
    _check_headers(request, path)
    given: dict[str, object] = {}
    if "query" in types:
        given["query"] = read_query(request.query.items(), types["query"])
    elif request.query:
        raise Malformed(f"unknown parameter {quoted(next(iter(request.query)))}: this route takes none")
    if "body" in types:
        given["body"] = await _read_body(request, types["body"])
    elif b"".join((await _bytes_of(request)).split(maxsplit=2)) not in (b"", b"{}", b"null"):
        raise Malformed("this route takes no body: leave it out")
    return given


def _check_headers(request: web.Request, path: str) -> None:
    for name in _REFUSED_UNLESS_HONOURED:
        if name not in request.headers or (request.method == "GET" and name in _HARMLESS_IN_A_READ):
            continue
        if not any(each.name == name for each in headers_of(request.method, path)):
            raise Malformed(f"{name}: {request.method} {path} cannot honour this header: leave it out")
        if len(request.headers.getall(name)) > 1:
            raise Malformed(f"{name}: this header is given twice")
        if not request.headers[name] and name != "Last-Event-ID":
            raise Malformed(f"{name}: this header is empty: give a value, or leave it out")


def read_query(pairs: Iterable[tuple[str, str]], kind: type[T]) -> T:
    """Only a list may repeat, and `state` may also hold several values with commas.

    An empty `key` is the lane without one, and an empty `cursor` the first page. Any other empty value may be
    a variable that was not set, and must not widen a filter or turn a dry run into a real one.
    """
    fields, values = field_types(kind), dict[str, Any]()
    for name, value in pairs:
        takes = fields.get(name)
        if takes and not value and name not in ("key", "cursor"):
            raise Malformed(f"{name}: this parameter is empty: give a value, or leave it out")
        if any(isinstance(each, inspect.ListType) for each in takes or ()):
            values.setdefault(name, []).extend(value.split(",") if name == "state" else [value])
        elif takes and name in values:
            raise Malformed(f"{name}: this parameter is given twice, and takes one value")
        else:
            values[name] = None if (name, value) == ("cursor", "") else value
    try:
        return convert(values, kind, "parameter", strict=False)
    except Invalid as error:
        raise Malformed(str(error)) from None


async def _read_body(request: web.Request, kind: type[T]) -> T:
    data = await _bytes_of(request) or b"{}"
    body = decode(data, kind)
    # msgspec keeps the last of two fields of one name. What is too deep for this is refused later.
    with suppress(RecursionError):
        text = data.decode(errors="replace")
        json.loads(text, object_pairs_hook=_refuse_repeats, parse_int=len, parse_float=len)
    return body


def _refuse_repeats(fields: list[tuple[str, object]]) -> None:
    if len(fields) > 1 and len(dict(fields)) < len(fields):
        [(name, _)] = Counter(name for name, _ in fields).most_common(1)
        raise Malformed(f"the field {quoted(name)} is given twice in one object")


async def _bytes_of(request: web.Request) -> bytes:
    try:
        if (request.content_length or 0) <= limits.BATCH_BYTES:
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        pass
    except web.RequestPayloadError as error:
        raise Malformed(f"the body cannot be read: {error}") from None
    raise TooLarge("the body is past the limit of 8 MiB")
