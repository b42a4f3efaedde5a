"""Values to JSON and back, by their annotation. A value arrives as it was sent, or is refused.

`annotations.py` turns an annotation into a tree of forms, each of which writes, reads and describes one kind
of value. `Conversion` is all that other code needs.
"""

from collections.abc import Callable
from typing import Any

from msgspec import DecodeError, Raw

from jobyard.conversion.annotations import Forms
from jobyard.conversion.codecs import Codecs
from jobyard.conversion.form import Definitions, Form, Misfit, Schema
from jobyard.conversion.scope import Scope
from jobyard.errors import Invalid, Malformed
from jobyard.values import encode_json, too_deep

__all__ = ["Codecs", "Conversion"]


class Conversion:
    """`what` names the value in errors, as in "the result"."""

    def __init__(self, form: Form, what: str) -> None:
        self._form, self._what = form, what

    @classmethod
    def of(
        cls,
        annotation: object,
        what: str,
        codecs: Codecs | None = None,
        written_in: Callable[..., Any] | None = None,
    ) -> "Conversion":
        """Raises `Invalid` if JSON cannot carry it. Quoted names are those of the function `written_in`."""
        return cls(Forms(codecs or {}).named(what, annotation, Scope.of_function(written_in)), what)

    def encode(self, value: object) -> bytes:
        """Raises `Invalid` unless `decode` would give the value back, and `TooLarge` past the limits."""
        try:
            return encode_json(self._form.write(value), self._what)
        except Misfit as misfit:
            raise self._refusal(misfit) from misfit.__cause__
        except RecursionError:
            raise too_deep(self._what) from None

    def decode(self, encoded: bytes | Raw) -> Any:
        try:
            return self._form.read(encoded)
        except Misfit as misfit:
            raise self._refusal(misfit) from misfit.__cause__
        except (DecodeError, UnicodeError) as error:
            raise Malformed(f"{self._what}: {error}") from None
        except RecursionError:
            raise too_deep(self._what) from None

    def schema(self) -> Schema:
        """The JSON Schema by which a service that lacks the code checks such a value."""
        definitions = Definitions()
        return self._form.schema(definitions) | {"$defs": definitions.schemas}

    def _refusal(self, misfit: Misfit) -> Invalid:
        where = f": {misfit.path[1:]}" if misfit.path.startswith(".") else misfit.path
        return misfit.kind(f"{self._what}{where[:500]}: {misfit.cause}")
