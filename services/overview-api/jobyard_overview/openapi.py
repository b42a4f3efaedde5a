"""The OpenAPI document, made from the routes and their structs."""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from types import NoneType
from typing import Any

import msgspec
from aiohttp import web

from jobyard.messages.api import Job, Problem
from jobyard.messages.codec import describe_custom
from jobyard_overview.calls import Call, Route
from jobyard_overview.inputs import headers_of

PREFIX = "/api/v1"

_CONVENTIONS = """\
No input is ignored. These get 400: an unknown, empty or repeated parameter, a body on a route that takes
none, a field that is given twice, and a conditional header that the route cannot honour. `state` and `label`
may repeat, and `key` and `cursor` may be empty. An unknown field gets 422.

After a 503, the request may still have been carried out. Repeat it with the same `Idempotency-Key`, within
24 hours. A batch's key holds within each app, type and tenant of its jobs. Give a corrected batch a new key,
even if the first was refused. To learn whether a repeated `POST /jobs` created its job, also send a random
`Request-Key`, and keep it in the repeat. The repeat then gets the first status: 201 or 200.

An action with `if_state`, `if_priority`, `if_args` or `if_calls` gets 409 if the job has changed since you
read it. `if_args` takes the job's `args_checksum`, and `if_calls` its `flow.calls`. For `if_state`, a job
that is held after its server was lost counts as `unknown`.

The `as_of` of a bulk action's dry run holds for an hour, for the same token. A filter with a null or empty
value is refused, so that a missing variable cannot widen the action.

The filters `since` and `until` go by when a job was created. `after` and `before` go by when it ended, or by
its creation if it has not ended.
"""


def document(routes: Sequence[Route]) -> dict[str, Any]:
    named = (kind for route in routes for kind in route.types.values())
    kinds = [kind for kind in dict.fromkeys([Problem, *named]) if kind not in (Call, web.StreamResponse)]
    schemas, components = msgspec.json.schema_components(
        kinds, schema_hook=describe_custom, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(kinds, schemas, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(PREFIX + route.path, {})[route.method.lower()] = _operation(
            route, schema_of, components
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Jobyard", "version": version("jobyard"), "description": _CONVENTIONS},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schema_of: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    def content(kind: Any, media_type: str = "application/json") -> dict[str, Any]:
        if kind is web.StreamResponse:
            return {"content": {"text/event-stream": {"schema": {"type": "string"}}}}
        return {} if kind is NoneType else {"content": {media_type: {"schema": schema_of[kind]}}}

    answer, problem = content(route.types["return"]), content(Problem, "application/problem+json")
    responses = {
        str(route.status): {"description": HTTPStatus(route.status).phrase, **answer},
        "4XX": {"description": "Refused", **problem},
        "503": {"description": "A service did not answer. The request may have been carried out.", **problem},
    }
    if route.status == HTTPStatus.CREATED and route.types["return"] is Job:
        responses["200"] = {"description": "The job existed", **answer}
    operation = {
        "operationId": route.handler.__name__,
        "tags": [route.handler.__module__.rpartition(".")[2]],
        "description": f"{inspect.getdoc(route.handler) or ''}\n\nRoles: {', '.join(route.roles)}.".strip(),
        "parameters": _parameters(route, components),
        "responses": responses,
    }
    if body := route.types.get("body"):
        operation["requestBody"] = content(body) | {"required": bool(components[body.__name__]["required"])}
    return operation


def _parameters(route: Route, components: dict[str, Any]) -> list[dict[str, Any]]:
    text = {"type": "string"}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    if query := route.types.get("query"):
        struct = components[query.__name__]
        parameters += [
            {"name": name, "in": "query", "required": name in struct["required"], "schema": schema}
            for name, schema in struct["properties"].items()
        ]
    return parameters + [
        {"name": header.name, "in": "header", "description": header.meaning, "schema": text}
        for header in headers_of(route.method, route.path)
    ]
