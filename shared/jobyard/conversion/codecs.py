"""Types that an app writes and reads with functions of its own."""

from collections.abc import Callable, Mapping
from typing import Any

from jobyard.conversion.form import Definitions, Form, Json, Misfit, Schema, guarded
from jobyard.errors import Invalid

Codec = tuple[Callable[[Any], Any], Callable[[Any], Any]]
Codecs = Mapping[Any, Codec]
"""For a type: a function from its values to ones that JSON can carry, and a function back."""


def checked_codecs(codecs: Codecs) -> Codecs:
    for kind, codec in codecs.items():
        if isinstance(kind, str) or not (
            isinstance(codec, tuple | list) and list(map(callable, codec)) == [True] * 2
        ):
            raise Invalid(
                f"codecs: {kind!r}: give a type and two functions, as in {{Money: (encode, decode)}}"
            )
    return dict(codecs)


class Coded(Form):
    """`inner` is the form of what the codec's `encode` returns."""

    def __init__(self, cls: type, codec: Codec, inner: Form) -> None:
        self.cls, (self._encode, self._decode), self._inner = cls, codec, inner
        self.json_type = inner.json_type

    def write(self, value: Any) -> Any:
        if not isinstance(value, self.cls):
            raise self.unexpected(value)
        written = self._inner.write(guarded(self._encode, value))
        arrives = self.read_back(written)
        # Some classes cannot be compared, and numpy's arrays answer with an array.
        can_compare = type(value).__eq__ is not object.__eq__
        if not isinstance(arrives, type(value)) or (can_compare and (arrives == value) is False):
            raise Misfit(f"the codec of {self.cls.__name__} gives back another value than it was given")
        return written

    def read(self, json: Json) -> Any:
        return guarded(self._decode, self._inner.read(json))

    def schema(self, definitions: Definitions) -> Schema:
        return self._inner.schema(definitions)
