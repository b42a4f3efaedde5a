"""Types that pydantic 2 validates. This is imported only for an annotation that names one.

Fields are written under their validation aliases. An unknown field is refused, unless the model sets `extra`
or has a model validator that runs first. In arguments, an unset field stays unset, so `exclude_unset` works
in the handler. Private attributes and computed fields are not sent. The app's codecs do not apply inside.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec
from pydantic import PydanticUserError, RootModel, TypeAdapter, ValidationError
from pydantic.errors import PydanticUndefinedAnnotation

from jobyard.conversion.containers import ANYTHING
from jobyard.conversion.form import Definitions, Form, Json, Misfit, Schema, decoded, guarded
from jobyard.conversion.pydantic_fields import (
    Schemas,
    fields_of,
    is_unset,
    keys_of,
    origin_of,
    refuses_unknown,
)
from jobyard.conversion.scalars import PLAIN, SPELLINGS, as_plain, is_same_time
from jobyard.names import quoted, unknown
from jobyard.values import ROUNDED, is_exact_as_float
from jobyard.zones import read_with_zone, zone_suffix

_LISTS = (list, tuple, deque)


class _Rounded(float):
    """A number whose JSON has more digits than this. pydantic reads it as a float, even for a `Decimal`."""


def _number(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError("Number out of range")
    # The exponent of a number that is all but zero may be too long for a Decimal.
    digits = text if number else text.lower().partition("e")[0]
    return number if text == repr(number) or Decimal(digits) == Decimal(repr(number)) else _Rounded(number)


_GIVEN = msgspec.json.Decoder(float_hook=_number)


class Validated(Form):
    def __init__(self, annotation: Any, writes_defaults: bool, ignores_unknown: bool) -> None:
        self._writes_defaults, self._ignores_unknown = writes_defaults, ignores_unknown
        if isinstance(annotation, type) and fields_of(annotation) and not issubclass(annotation, RootModel):
            self.cls, self.json_type = annotation, "object"
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self.schema(Definitions())
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            raise Misfit(f"pydantic cannot read it from JSON: {error.message}") from None

    def write(self, value: Any) -> Any:
        try:
            # A dict for a model, say, is sent as the JSON that it is.
            self.read_back(plain := ANYTHING.write(value))
            if type(plain) not in PLAIN:
                return plain
        except Misfit:
            pass
        valid = self._validated(self._adapter.validate_python, value)
        self._check_known(valid, value)
        dumped = guarded(
            self._adapter.dump_python, valid, mode="json", by_alias=False, round_trip=True, warnings=False
        )
        written = ANYTHING.write(self._as_input(valid, dumped))
        _check_same(
            value if fields_of(type(value)) or type(value) is type(valid) else valid, self.read_back(written)
        )
        return written

    def _as_input(self, value: Any, dumped: Any) -> Any:
        """Turns what pydantic has dumped into what validates to the same value."""
        if isinstance(value, RootModel):
            return self._as_input(value.root, dumped)
        if isinstance(value, datetime) and isinstance(dumped, str):
            return (
                datetime.isoformat(value) + suffix
                if (suffix := guarded(zone_suffix, value.tzinfo))
                else dumped
            )
        if isinstance(value, timedelta) and isinstance(dumped, str):
            # pydantic would write 365 days as a year, which the API refuses: not all are that long.
            return SPELLINGS[timedelta](value)
        if (fields := fields_of(type(value))) and isinstance(dumped, dict):
            return {
                keys_of(name, fields.get(name))[0]: self._as_input(getattr(value, name, None), member)
                for name, member in dumped.items()
                if self._writes_defaults or not is_unset(value, name, fields.get(name))
            }
        if isinstance(value, Mapping) and isinstance(dumped, dict) and len(value) == len(dumped):
            return dict(zip(dumped, map(self._as_input, value.values(), dumped.values()), strict=True))
        if (
            isinstance(value, (*_LISTS, set, frozenset))
            and isinstance(dumped, list)
            and len(value) == len(dumped)
        ):
            return list(map(self._as_input, value, dumped))
        return dumped

    def read(self, json: Json) -> Any:
        given = decoded(_GIVEN, json)
        try:
            value = self._adapter.validate_json(bytes(json))
        except ValidationError as error:
            # pydantic reads no zone's name, so it gets the times that it has refused as Python values.
            texts = {each["input"] for each in error.errors() if isinstance(each["input"], str)}
            if not (times := {text: moment for text in texts if (moment := guarded(read_with_zone, text))}):
                raise _misfit(error) from None
            value = self._validated(self._adapter.validate_python, _with_times(given, times), strict=False)
        except Exception as error:
            raise Misfit(f"{type(error).__name__}: {error}") from error
        if not self._ignores_unknown:
            self._check_known(value, given)
        return value

    @staticmethod
    def _validated(validate: Any, given: object, **options: bool) -> Any:
        try:
            return guarded(validate, given, **options)
        except Misfit as misfit:
            if isinstance(misfit.__cause__, ValidationError):
                raise _misfit(misfit.__cause__) from None
            raise

    def _check_known(self, value: Any, given: Any) -> None:
        """By default pydantic drops a misspelt field in silence, and rounds numbers."""
        parts: Iterator[tuple[str, Any, Any]] = iter(())
        if isinstance(value, RootModel):
            self._check_known(value.root, given)
        elif (fields := fields_of(type(value))) and isinstance(given, dict):
            names = {key: name for name, info in fields.items() for key in keys_of(name, info, type(value))}
            for key in given if refuses_unknown(type(value)) else ():
                if key not in names:
                    raise Misfit(unknown("field", str(key), names))
            parts = (
                (f".{key}", getattr(value, names[key], None), given[key]) for key in given if key in names
            )
        elif type(value) is float and type(given) is int and not is_exact_as_float(given):
            raise Misfit(ROUNDED)
        elif type(value) is float and isinstance(given, Decimal) and Decimal(repr(value)) != given:
            raise Misfit("a float cannot hold all the digits of this Decimal")
        elif isinstance(value, Decimal | int) and isinstance(given, _Rounded):
            raise Misfit("pydantic would round this number: send it as text, in quotes")
        else:
            parts = _side_by_side(value, given)
        for step, member, given_member in parts:
            try:
                self._check_known(member, given_member)
            except Misfit as misfit:
                raise misfit.within(step) from None

    def schema(self, definitions: Definitions) -> Schema:
        """Two models may have one name, and then the later one's definitions get a prefix."""
        prefix = ""
        while True:
            schema = self._adapter.json_schema(
                ref_template=f"#/$defs/{prefix}{{model}}", schema_generator=Schemas
            )
            own = {prefix + name: each for name, each in schema.pop("$defs", {}).items()}
            if all(definitions.schemas.get(name, each) == each for name, each in own.items()):
                definitions.schemas |= own
                return schema
            prefix += "_"


def _side_by_side(one: Any, other: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        yield from zip((f"[{quoted(key)}]" for key in one), one.values(), other.values(), strict=False)
    elif isinstance(one, _LISTS) and isinstance(other, _LISTS):
        yield from zip((f"[{index}]" for index in range(len(one))), one, other, strict=False)


def _check_same(sent: Any, arrives: Any) -> None:
    """A secret is dumped as stars, a field may be excluded, and a validator may change its value again."""
    parts = _side_by_side(sent, arrives)
    if fields := fields_of(type(sent)):
        is_same = origin_of(type(sent)) is origin_of(type(arrives))
        names = [*fields, *(getattr(sent, "model_extra", None) or ())]
        parts = ((f".{name}", getattr(sent, name, None), getattr(arrives, name, None)) for name in names)
    elif isinstance(sent, Mapping):
        is_same = isinstance(arrives, Mapping) and list(sent) == list(arrives)
        if is_same:
            parts = chain(parts, (("", *keys) for keys in zip(sent, arrives, strict=True)))
    elif isinstance(sent, _LISTS):
        is_same = isinstance(arrives, _LISTS) and len(sent) == len(arrives)
    elif isinstance(sent, datetime):
        is_same = isinstance(arrives, datetime) and guarded(is_same_time, sent, arrives)
    else:
        is_same = (as_plain(sent) == arrives) is True
    if not is_same:
        raise Misfit(f"this `{type(sent).__name__}` would arrive as another value, once it has been JSON")
    for step, *pair in parts:
        try:
            _check_same(*pair)
        except Misfit as misfit:
            raise misfit.within(step) from None


def _with_times(given: Any, times: dict[str, datetime]) -> Any:
    if isinstance(given, dict):
        return {key: _with_times(member, times) for key, member in given.items()}
    if isinstance(given, list):
        return [_with_times(item, times) for item in given]
    return times.get(given, given)


def _misfit(error: ValidationError) -> Misfit:
    first = error.errors()[0]
    more = f" (and {error.error_count() - 1} more)" if error.error_count() > 1 else ""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    return Misfit(first["msg"] + more).within(path)
