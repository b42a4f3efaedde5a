"""Settings as people write them, in a file or on the command line, where every value starts as text."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import inspect

from jobyard.errors import Invalid
from jobyard.messages.field_types import field_types
from jobyard.messages.settings import Settings
from jobyard.names import quoted, unknown

_SWITCHES = dict.fromkeys(["true", "yes", "on", "y"], True) | dict.fromkeys(
    ["false", "no", "off", "n"], False
)


def field_name(written: str) -> str:
    return re.sub(r"[ -]+", "_", written.strip().lower())


def typed(field: str, text: str, kind: type[Settings]) -> object:
    """The value that the text stands for in this field. What fits nothing stays text, to be refused."""
    kinds = {type(each) for each in field_types(kind).get(field, ())}
    word = text.strip().lower()
    if inspect.BoolType in kinds and word in _SWITCHES:
        return _SWITCHES[word]
    if inspect.IntType in kinds and re.fullmatch(r"[+-]?[0-9]{1,18}(\.[0-9]+)?", word):
        return int(number) if (number := float(word)).is_integer() else number
    return word if inspect.LiteralType in kinds or field == "priority" else text


def assignments(pairs: Iterable[str], kind: type[Settings]) -> dict[str, Any]:
    values = {}
    for pair in pairs:
        field, has_value, text = pair.partition("=")
        if not has_value:
            raise Invalid(f"{quoted(pair)} is not FIELD=VALUE: write it like every=15m")
        if (name := field_name(field)) in values:
            raise Invalid(f"{quoted(name)} is given twice")
        # Here, because a command's own `name` or `type` would take the place of such a field.
        if name not in field_types(kind):
            raise Invalid(unknown("field", name, field_types(kind)))
        values[name] = typed(name, text, kind)
    return values
