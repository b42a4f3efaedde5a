"""What each field of a struct can hold: for reading people's text, and for telling them what to give."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from msgspec import Struct, inspect

_IN_WORDS: dict[type[inspect.Type], str] = {
    inspect.BoolType: "true or false",
    inspect.FloatType: "a number",
    inspect.ListType: "a list",
    inspect.DictType: "an object",
    inspect.StructType: "an object",
    inspect.DateTimeType: 'a time like "2030-01-31T09:00:00Z"',
}
# Above this, a bound is only that of the column.
_LARGEST_TOLD = 1_000_000_000


@cache
def field_types(kind: type[Struct]) -> dict[str, list[inspect.Type]]:
    """By field: the members of its union, or its one type. None is left out."""
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return {field.name: list(_alternatives(field.type)) for field in info.fields}


def types_at(kind: Any, path: str) -> list[inspect.Type]:
    """Those that a path such as `jobs[2].labels` leads to, through any lists, dicts and unions."""
    found = list(_alternatives(inspect.type_info(kind)))
    for step in re.findall(r"\[.*?\]|[^.\[]+", path):
        found = [each for outer in found for inner in _within(outer, step) for each in _alternatives(inner)]
    return found


def types_in_words(types: list[inspect.Type]) -> str:
    """Like "a whole number from 1 to 1000", or empty text if there are no words for them."""
    return " or ".join(dict.fromkeys(filter(None, map(_in_words, types))))


def _in_words(info: inspect.Type) -> str:
    match info:
        case inspect.IntType(ge=int(least), le=int(most)) if most <= _LARGEST_TOLD:
            return f"a whole number from {least} to {most}"
        case inspect.IntType(ge=int(least)):
            return f"a whole number from {least} up"
        case inspect.IntType():
            return "a whole number"
        case inspect.StrType(min_length=least, max_length=int(most)):
            return f"text of {f'{least} to' if least else 'up to'} {most} characters"
        case inspect.StrType():
            return "text"
        case inspect.ListType(min_length=least, max_length=int(most)):
            return f"a list of {f'{least} to' if least else 'up to'} {most} entries"
        case inspect.DictType(max_length=int(most)):
            return f"an object of up to {most} entries"
        case inspect.LiteralType(values=values):
            return " or ".join(f'"{each}"' for each in values if each)
    return _IN_WORDS.get(type(info), "")


def _within(info: inspect.Type, step: str) -> list[inspect.Type]:
    if step.startswith("["):
        return [getattr(info, name) for name in ("item_type", "value_type") if hasattr(info, name)]
    return [field.type for field in getattr(info, "fields", ()) if field.encode_name == step]


def _alternatives(info: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(info, inspect.Metadata):
        yield from _alternatives(info.type)
    elif isinstance(info, inspect.UnionType):
        for each in info.types:
            yield from _alternatives(each)
    elif not isinstance(info, inspect.NoneType):
        yield info
