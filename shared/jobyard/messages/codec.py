"""Structs to and from JSON, with errors that name the field, the cause and the nearest valid name."""

import re
from functools import cache
from typing import Any, TypeVar

import msgspec

from jobyard import limits
from jobyard.durations import Duration
from jobyard.errors import Invalid, Malformed, TooLarge
from jobyard.messages.field_types import types_at, types_in_words
from jobyard.messages.fields import PRIORITIES
from jobyard.names import unknown, unknown_choice

T = TypeVar("T")

_LONE_SURROGATE = "JSON cannot carry text with a lone surrogate"
_AT_PATH = re.compile(r"(.*?)(?: - at (`key` in )?`\$\.?(.*)`)?", re.DOTALL)
_UNKNOWN_VALUE = re.compile(r"Invalid enum value '(.*)'", re.DOTALL)
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_MISSING_FIELD = re.compile(r"Object missing required field `(.*)`")
_WRONG_TYPE = ("Expected `", "Invalid ", "Number out of range", "Integer value out of range")


class WrongValue(Invalid):
    """A value that its field's type does not take, as opposed to one that a rule refuses."""


def _write_custom(value: object) -> str:
    if isinstance(value, Duration):
        return str(value)
    raise NotImplementedError(f"{type(value).__name__} cannot be written as JSON")


def _read_custom(kind: type, value: object) -> object:
    if kind is object:
        return value
    if kind is Duration:
        return None if value is None else Duration.parse(value)
    raise NotImplementedError(f"{kind.__name__} cannot be read from JSON")


def describe_custom(kind: type) -> dict[str, Any]:
    """The `schema_hook` for `msgspec.json.schema`."""
    if kind is Duration:
        return {"type": ["string", "integer"], "examples": ["00:15:00", "90s", "2 days", "PT15M", 0]}
    raise NotImplementedError


_encoder = msgspec.json.Encoder(enc_hook=_write_custom)


def encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeError:
        raise Invalid(_LONE_SURROGATE) from None


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_read_custom)


def decode(data: bytes | str | msgspec.Raw, kind: type[T], noun: str = "field") -> T:
    """Reads JSON as `kind`. `noun` is what an unknown member is called in the error."""
    try:
        value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        raise _explained(error, kind, noun) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Malformed(f"the JSON is broken: {str(error).removeprefix('JSON is malformed: ')}") from None
    except RecursionError:
        raise TooLarge(f"the JSON is nested deeper than the limit of {limits.VALUE_DEPTH}") from None
    return value


def convert(value: object, kind: type[T], noun: str = "field", *, strict: bool = True) -> T:
    """Checks Python values as `decode` checks JSON. With `strict` off, text may stand for numbers."""
    try:
        return msgspec.convert(value, kind, dec_hook=_read_custom, strict=strict)
    except msgspec.ValidationError as error:
        raise _explained(error, kind, noun) from None
    except UnicodeError:
        raise Invalid(_LONE_SURROGATE) from None


def as_dict(value: msgspec.Struct) -> dict[str, Any]:
    """A struct as the plain values that its JSON holds."""
    plain: dict[str, Any] = msgspec.to_builtins(value, enc_hook=_write_custom)
    return plain


def _explained(error: msgspec.ValidationError, kind: Any, noun: str) -> Invalid:
    parts = _AT_PATH.fullmatch(str(error))
    assert parts
    cause, in_key, path = parts.groups(default="")
    refusal: type[Invalid] = Invalid
    if field := _UNKNOWN_FIELD.fullmatch(cause):
        names = (each.encode_name for info in types_at(kind, path) for each in getattr(info, "fields", ()))
        cause = unknown(noun, field[1], names)
    elif (value := _UNKNOWN_VALUE.fullmatch(cause)) and (
        choices := [
            each
            for info in types_at(kind, path)
            for each in getattr(info, "values", ())
            if each and isinstance(each, str)
        ]
    ):
        refusal, cause = WrongValue, unknown_choice("value", value[1], choices)
    elif "matching regex" in cause and "A-Za-z0-9_-" in cause:
        cause = "a name has 1 to 64 letters, digits, _ and -"
    elif "matching regex" in cause and "./{}" in cause:
        cause = "give 1 to 256 characters without /, { and }, the first of which is no dot"
    elif "matching regex" in cause and "\\\\u0000" in cause:
        cause = "this text cannot hold NUL"
    elif _is_a_message(kind) and (field := _MISSING_FIELD.fullmatch(cause)):
        path, cause = f"{path}.{field[1]}".lstrip("."), "this is required"
    elif cause.startswith(_WRONG_TYPE):
        refusal = TooLarge if "`array` of length <=" in cause else WrongValue
        if _is_a_message(kind) and not in_key and (wanted := types_in_words(types_at(kind, path))):
            cause = f"this is too long: give {wanted}" if " of length <=" in cause else f"give {wanted}"
            cause = PRIORITIES if path.endswith("priority") else cause
    where = f"a key in {path}" if in_key else path
    return refusal(f"{where[:500]}: {cause[:500]}" if where else cause[:500])


def _is_a_message(kind: Any) -> bool:
    """The arguments and results of handlers keep msgspec's words, which name their Python types."""
    return getattr(kind, "__module__", "").startswith(("jobyard.messages", "jobyard_"))
