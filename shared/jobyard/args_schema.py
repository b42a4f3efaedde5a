"""The JSON Schema by which a service that lacks the handler's code checks its arguments."""

from typing import Any

import msgspec
from msgspec import inspect

# msgspec's schema leaves these out for times that may lack a zone, and so would let any text pass.
_FORMATS = {inspect.DateTimeType: "date-time", inspect.TimeType: "time"}


def schema_of(arguments: type[msgspec.Struct]) -> dict[str, Any]:
    schema = msgspec.json.schema(arguments)
    _tighten(inspect.type_info(arguments), schema, schema["$defs"], set())
    return schema


def _tighten(info: inspect.Type, schema: Any, components: dict[str, Any], seen: set[str]) -> None:
    """Walks a type and its schema side by side."""
    if not isinstance(schema, dict):
        return
    pairs: list[tuple[inspect.Type, Any]] = []
    if isinstance(info, inspect.Metadata):
        pairs = [(info.type, schema)]
    elif isinstance(info, inspect.UnionType):
        pairs = [(member, schema) for member in info.types]
    elif "anyOf" in schema:
        pairs = [(info, option) for option in schema["anyOf"]]
    elif "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        # Each member of a union is tried with each of its schemas, and the class's name tells which fit.
        if name not in seen and name.endswith(getattr(getattr(info, "cls", None), "__name__", "?")):
            seen.add(name)
            pairs = [(info, components[name])]
    elif type(info) in _FORMATS and schema.get("type") == "string":
        schema.setdefault("format", _FORMATS[type(info)])
    elif isinstance(info, inspect.CollectionType):
        pairs = [(info.item_type, schema.get("items"))]
    elif isinstance(info, inspect.DictType):
        pairs = [(info.value_type, schema.get("additionalProperties"))]
    elif isinstance(info, inspect.TupleType):
        pairs = list(zip(info.item_types, schema.get("prefixItems", ()), strict=False))
    elif fields := getattr(info, "fields", ()):
        # msgspec would drop a nested object's misspelt field in silence. The first seen is the outermost.
        if len(seen) > 1:
            schema.setdefault("additionalProperties", False)
        pairs = [(field.type, schema.get("properties", {}).get(field.encode_name)) for field in fields]
    for inner, part in pairs:
        _tighten(inner, part, components, seen)
