"""What each field of a struct can hold, for turning people's text into settings."""

from collections.abc import Iterator
from functools import cache

from msgspec import Struct, inspect


@cache
def field_types(kind: type[Struct]) -> dict[str, list[inspect.Type]]:
    """By field: the members of its union, or its one type. None is left out."""
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return {field.name: list(_alternatives(field.type)) for field in info.fields}


def _alternatives(info: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(info, inspect.Metadata):
        yield from _alternatives(info.type)
    elif isinstance(info, inspect.UnionType):
        for each in info.types:
            yield from _alternatives(each)
    elif not isinstance(info, inspect.NoneType):
        yield info
