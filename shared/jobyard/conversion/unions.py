"""A value of one of several forms. JSON does not say which, so the first that can read it does."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import combinations
from typing import Any

import msgspec

from jobyard.conversion.containers import listed
from jobyard.conversion.form import Definitions, Form, Json, Misfit, Schema
from jobyard.conversion.records import Record


class Union(Form):
    def __init__(self, members: list[Form]) -> None:
        self.members, self._takes_none = members, False

    def settle(self) -> None:
        """Called once all forms are complete. Refuses members that JSON cannot tell apart."""
        self._takes_none = any(each.json_type == "null" for each in self.members)
        self._others = sorted(
            (each for each in self.members if each.json_type != "null"),
            # A float also reads integers, and a Decimal any number.
            key=lambda each: (each.json_type is None, each.cls is Decimal, each.cls is float, each.is_open),
        )
        for one, other in combinations(self._others, 2):
            are_alike = isinstance(one, Record) and isinstance(other, Record) and one.is_like(other)
            overlap = one.json_type and one.json_type == other.json_type and (one.is_open or other.is_open)
            if (overlap or are_alike) and (one.cls is not other.cls):
                raise Misfit(
                    f"`{one.cls.__name__}` and `{other.cls.__name__}` look the same in JSON: keep one of"
                    " them, use two parameters, or use classes that a `Literal` field tells apart"
                )

    def write(self, value: Any) -> Any:
        if value is None and self._takes_none:
            return None
        if len(self._others) == 1:
            return self._others[0].write(value)
        value = listed(value) if isinstance(value, Iterator) else value
        own = [each for each in self._others if type(value) is each.cls]
        own = own or [
            each for each in self._others if isinstance(value, each.cls) and each.cls not in (int, object)
        ]
        member, written = self._first(own or self._others, "write", value)
        reader, arrives = self._first(self._others, "read", msgspec.json.encode(written))
        # Of several members of one class, the wrong one may have taken it: list[Decimal] takes ["1"].
        is_in_doubt = len(own) > 1 or (own and reader is not member)
        if is_in_doubt and not (type(arrives) is type(value) and arrives == value):
            raise Misfit(
                f"this `{type(value).__name__}` would arrive as another member of the union,"
                f" a `{reader.cls.__name__}`, which looks the same in JSON"
            )
        return written

    def read(self, json: Json) -> Any:
        if self._takes_none and len(json) == 4 and bytes(json) == b"null":
            return None
        return self._first(self._others, "read", json)[1]

    def _first(self, members: list[Form], verb: str, given: object) -> tuple[Form, Any]:
        misfits = []
        for member in members:
            try:
                return member, getattr(member, verb)(given)
            except Misfit as misfit:
                misfits.append(misfit)
        # The member that got furthest is the likeliest to have been meant.
        best = max(misfits, key=lambda each: (len(each.path), ", got `" not in each.cause))
        if len(misfits) > 1 and not best.path and ", got `" in best.cause:
            names = " | ".join(dict.fromkeys(each.cls.__name__ for each in members))
            raise Misfit(f"Expected `{names}`, got `{best.cause.partition(', got `')[2]}")
        raise best

    def schema(self, definitions: Definitions) -> Schema:
        return {"anyOf": [member.schema(definitions) for member in self.members]}


class Alias(Form):
    """Stands for a type alias within that alias itself."""

    form: Form

    def __init__(self, name: str) -> None:
        self._name = name

    def write(self, value: Any) -> Any:
        return self.form.write(value)

    def read(self, json: Json) -> Any:
        return self.form.read(json)

    def schema(self, definitions: Definitions) -> Schema:
        return definitions.reference(self, self._name, lambda: self.form.schema(definitions))
