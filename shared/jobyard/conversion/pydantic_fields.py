"""What a pydantic model says of its fields, and its JSON Schema as the API needs it."""

import dataclasses
import re
from collections.abc import Mapping
from enum import Flag
from typing import Any, Literal, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from jobyard.conversion.form import Schema


class Schemas(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}

    def model_schema(self, schema: Any) -> Schema:
        return _closed(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> Schema:
        return _closed(super().dataclass_schema(schema), schema["cls"])

    def enum_schema(self, schema: Any) -> Schema:
        # Flags combine into values that no member has.
        return {"type": "integer"} if issubclass(schema["cls"], Flag) else super().enum_schema(schema)

    def dict_schema(self, schema: Any) -> Schema:
        described = super().dict_schema(schema)
        # The keys of an enum of integers are described as numbers, though JSON's keys are text.
        if "enum" in (keys := self.resolve_ref_schema(described.get("propertyNames", {}))):
            described["propertyNames"] = {"enum": list(map(str, keys["enum"]))}
        return described

    def str_schema(self, schema: Any) -> Schema:
        described = super().str_schema(schema)
        try:
            re.compile(described.get("pattern", ""))
        except re.error:
            # pydantic's patterns are Rust's, and the API checks with Python's.
            del described["pattern"]
        return described


def _closed(schema: Schema, cls: type) -> Schema:
    return (
        {"additionalProperties": False} | schema
        if "properties" in schema and refuses_unknown(cls)
        else schema
    )


def fields_of(cls: type) -> dict[str, FieldInfo | None]:
    if issubclass(cls, BaseModel):
        return dict(cls.model_fields)
    if dataclasses.is_dataclass(cls):
        return {
            each.name: getattr(cls, "__pydantic_fields__", {}).get(each.name)
            for each in dataclasses.fields(cls)
        }
    return {}


def origin_of(cls: type) -> type:
    """`Page` for `Page[int]`, whose instances pydantic takes for the same."""
    return getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls


def _config_of(cls: type | None) -> Mapping[str, Any]:
    return getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})


def refuses_unknown(cls: type) -> bool:
    """Unless the model says what to do with other fields, or has a validator that may want them."""
    validators = getattr(getattr(cls, "__pydantic_decorators__", None), "model_validators", {})
    return not _config_of(cls).get("extra") and all(each.info.mode == "after" for each in validators.values())


def keys_of(name: str, info: FieldInfo | None, cls: type | None = None) -> list[str]:
    """Those under which a field is read, the usual one first."""
    alias = info and (info.validation_alias or info.alias)
    keys = [
        each if isinstance(each, str) else each.path[0] for each in getattr(alias, "choices", [alias]) if each
    ]
    by_name = not keys or any(_config_of(cls).get(each) for each in ("populate_by_name", "validate_by_name"))
    return keys + [name] * by_name


def is_unset(model: Any, name: str, info: FieldInfo | None) -> bool:
    """Such a field is left out, so that `exclude_unset` still works. A `Literal` may tell models apart."""
    if not (info and isinstance(model, BaseModel)) or name in model.model_fields_set:
        return False
    is_fixed = not info.default_factory and get_origin(info.annotation) is not Literal
    return is_fixed and (getattr(model, name) == info.default) is True
