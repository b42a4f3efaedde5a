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

from jobyard.messages.api import Problem
from jobyard.messages.codec import describe_custom
from jobyard.messages.events import Event
from jobyard_overview.calls import Call, Route

PREFIX = "/api/v1"


def document(routes: Sequence[Route]) -> dict[str, Any]:
    kinds = list(
        {Problem: None}
        | {Event: None}
        | {
            kind: None
            for route in routes
            for kind in route.types.values()
            if kind not in (Call, web.StreamResponse)
        }
    )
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
        "info": {"title": "Jobyard", "version": version("jobyard")},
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

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    if query := route.types.get("query"):
        fields = components[query.__name__]["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    operation = {
        "operationId": route.handler.__name__,
        "description": f"{inspect.getdoc(route.handler) or ''}\n\nRoles: {', '.join(route.roles)}.".strip(),
        "parameters": parameters,
        "responses": {
            "2XX": {"description": HTTPStatus(route.status).phrase, **content(route.types["return"])},
            "default": {"description": "Refused", **content(Problem, "application/problem+json")},
        },
    }
    return operation | ({"requestBody": content(route.types["body"])} if "body" in route.types else {})
