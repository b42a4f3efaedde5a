"""Values that are one JSON string, number, boolean or null."""

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec

from jobyard.conversion.form import Definitions, Form, Json, Misfit, Schema, guarded
from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.values import ROUNDED, is_exact_as_float
from jobyard.zones import read_with_zone, zone_suffix

PLAIN: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
"""The classes that JSON has itself."""

_BYTES = (bytes, bytearray, memoryview)
_NEEDS_BYTES = "bytes must be sent as bytes, to a parameter that is annotated as bytes"


def _with_z(text: str) -> str:
    return text.replace("+00:00", "Z")


def _clock_time(value: time) -> str:
    if zone_suffix(value.tzinfo):
        raise Invalid("a time of day cannot carry a named zone: send a datetime, or the zone by itself")
    return _with_z(time.isoformat(value))


# These also take subclasses, which msgspec does not.
SPELLINGS: dict[type, Callable[[Any], object]] = {
    datetime: lambda value: (
        datetime.isoformat(value) + suffix
        if (suffix := zone_suffix(value.tzinfo))
        else _with_z(datetime.isoformat(value))
    ),
    date: date.isoformat,
    time: _clock_time,
    timedelta: lambda value: msgspec.to_builtins(timedelta(value.days, value.seconds, value.microseconds)),
    Decimal: Decimal.__str__,
    UUID: str,
    **dict.fromkeys(_BYTES, lambda value: msgspec.to_builtins(bytes(value))),
}


def as_plain(value: Any) -> Any:
    """The plain value that Django's `SafeString`, a number of numpy's or the like stands for; else itself."""
    if type(value) not in PLAIN:
        if isinstance(value, str):
            value = str.__str__(value) if issubclass(type(value), str) else str(value)
        elif isinstance(value, int | float):
            value = float(value) if isinstance(value, float) else int(value)
        elif is_numpy(value):
            value = value.item() if not value.shape else value
        elif type(value).__module__ == "django.utils.functional" and value == str(value):
            # Text that is translated when it is used.
            value = str.__str__(str(value))
    if type(value) is float and not math.isfinite(value):
        raise Misfit("JSON cannot carry NaN or infinity")
    return value


def is_numpy(value: Any) -> bool:
    """Whether it is numpy's, and holds booleans, numbers or text. A numpy time would turn into a number."""
    return (
        type(value).__module__ == "numpy" and getattr(getattr(value, "dtype", None), "kind", "?") in "biufU"
    )


def is_same_time(sent: datetime, arrives: datetime) -> bool:
    """`==` would ignore the zone."""
    facts = [
        (each.replace(tzinfo=None), each.utcoffset(), zone_suffix(each.tzinfo)) for each in (sent, arrives)
    ]
    return facts[0] == facts[1]


class Scalar(Form):
    """One that msgspec reads. `annotation` is the class, or a `Literal` of that class."""

    def __init__(self, cls: type, annotation: Any, constraints: Sequence[msgspec.Meta] = ()) -> None:
        self.cls = cls
        self._annotation = Annotated[annotation, *constraints] if constraints else annotation
        try:
            self._decoder = msgspec.json.Decoder(self._annotation)
        except TypeError as error:
            raise Misfit(f"{error}. For any other, give the app a codec") from None
        written_as = type(next(iter(cls)).value) if issubclass(cls, Enum) else cls
        self.json_type = PLAIN.get(written_as, "string")
        self.is_open = annotation in (str, int, *_BYTES)
        self.native = cls if self._annotation is cls and cls in (str, int, bool) else None

    def write(self, value: Any) -> Any:
        if type(value) is self._annotation and self.cls in PLAIN:
            return as_plain(value)
        if isinstance(value, _BYTES) != (self.cls in _BYTES):
            raise Misfit(_NEEDS_BYTES)
        if self.cls in _BYTES or (self.cls not in PLAIN and isinstance(value, self.cls)):
            return self._spelled(value)
        if type(plain := as_plain(value)) not in PLAIN:
            raise self.unexpected(value)
        if self.read_back(plain) != plain and self.cls is float:
            raise Misfit(ROUNDED)
        return plain

    def _spelled(self, value: Any) -> Any:
        written = guarded(SPELLINGS[self.cls], value) if self.cls in SPELLINGS else value.value
        arrives = self.read_back(written)
        # A Decimal keeps all of its text, and one that is not a number equals nothing.
        is_same = (
            is_same_time(value, arrives) if self.cls is datetime else self.cls is Decimal or value == arrives
        )
        if not is_same:
            raise Misfit(f"this {type(value).__name__} holds more than a {self.cls.__name__} can")
        return written

    def read(self, json: Json) -> Any:
        try:
            value = self._decoder.decode(json)
        except msgspec.ValidationError:
            text = msgspec.json.decode(json) if bytes(json).startswith(b'"') else ""
            if self.cls is datetime and (moment := guarded(read_with_zone, text)):
                return guarded(msgspec.convert, moment, self._annotation)
            # It raises the same error in better words.
            return guarded(decode, json, self._annotation)
        if self.cls is float and abs(value) >= 2**53 and not is_exact_as_float(msgspec.json.decode(json)):
            raise Misfit(ROUNDED)
        return value

    def schema(self, definitions: Definitions) -> Schema:
        # Flags combine into values that no member has.
        schema = msgspec.json.schema(int if issubclass(self.cls, Flag) else self._annotation)
        if components := schema.pop("$defs", None):
            [enum] = components.values()
            return schema | definitions.reference(self.cls, self.cls.__name__, lambda: enum)
        # msgspec leaves the format out for times that may lack a zone, and so would let any text pass.
        formats: dict[type, Schema] = {datetime: {"format": "date-time"}, time: {"format": "time"}}
        return formats.get(self.cls, {}) | schema


class Members(Form):
    """The members of an enum that a `Literal` names."""

    def __init__(self, cls: type[Enum], members: Sequence[Enum]) -> None:
        self.cls = cls
        self._values = Scalar(type(members[0].value), Literal[*(each.value for each in members)])
        self.json_type = self._values.json_type

    def write(self, value: Any) -> Any:
        return self._values.write(value.value if isinstance(value, self.cls) else value)  # type: ignore[attr-defined]

    def read(self, json: Json) -> Any:
        return self.cls(self._values.read(json))

    def schema(self, definitions: Definitions) -> Schema:
        return self._values.schema(definitions)


class Constructed(Form):
    """A class that is made from a plain value, and gives it back: a path, an address, a subclass of `str`."""

    def __init__(self, cls: type, plain: Scalar) -> None:
        self.cls, self._plain = cls, plain
        self.json_type, self.is_open = plain.json_type, cls.__module__ != "ipaddress"

    def write(self, value: Any) -> Any:
        if type(as_plain(value)) in PLAIN:
            self.read_back(written := self._plain.write(value))
        elif not isinstance(value, self.cls):
            raise self.unexpected(value)
        elif self.read_back(written := str(value)) != value:
            raise Misfit(f"this {type(value).__name__} would arrive as another value")
        return written

    def read(self, json: Json) -> Any:
        return guarded(self.cls, self._plain.read(json))

    def schema(self, definitions: Definitions) -> Schema:
        return self._plain.schema(definitions)
