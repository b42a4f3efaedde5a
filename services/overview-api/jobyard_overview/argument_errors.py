"""Words a job's misfit arguments. jsonschema would show values as Python does, but the caller wrote JSON."""

from typing import Any

import msgspec
from jsonschema import ValidationError

from jobyard.names import unknown

_TYPES = {
    "integer": "an integer",
    "number": "a number",
    "string": "a string",
    "boolean": "true or false",
    "array": "an array",
    "object": "an object",
}
_RULES = {
    "minimum": "{} or more",
    "maximum": "{} or less",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "pattern": "a string that matches {}",
    "enum": "one of {}",
    "const": "{}",
}


class WordedError(ValidationError):
    """From one of Jobyard's own checks, whose message is fit to be shown."""


def in_words(error: Any, noun: str) -> str:
    for each in (error, *error.context):
        if isinstance(each, WordedError):
            return each.message
    if error.validator == "additionalProperties":
        known = error.schema.get("properties", {})
        return unknown(noun, next(name for name in error.instance if name not in known), known)
    if error.validator == "required":
        missing = next(name for name in error.validator_value if name not in error.instance)
        return f"the {noun} {_as_json(missing)} is required"
    if wanted := _wanted(error):
        return f"give {wanted}, not {_as_json(error.instance)}"
    return f"{_as_json(error.instance)} does not fit the handler's type for it"


def _wanted(error: Any) -> str:
    rule = error.validator_value
    if error.validator == "type":
        return " or ".join(_TYPES.get(each, each) for each in ([rule] if isinstance(rule, str) else rule))
    if error.validator == "anyOf":
        return " or ".join(
            dict.fromkeys(_wanted(each) for each in error.context if not each.path and _wanted(each))
        )
    return _RULES.get(error.validator, "").format(_as_json(rule))


def _as_json(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= 200 else f"{text[:200]}…"
