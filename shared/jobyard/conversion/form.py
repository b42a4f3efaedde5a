"""What all forms share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Self

import msgspec
from msgspec import Raw

from jobyard.errors import Invalid

Json = bytes | Raw
Schema = dict[str, Any]


class Misfit(Exception):
    """A value or an annotation that is refused. Each form that it passes on its way out adds to the path."""

    def __init__(self, cause: str, kind: type[Invalid] = Invalid) -> None:
        self.cause, self.kind, self.path = cause, kind, ""

    def within(self, step: str) -> Self:
        self.path = step + self.path
        return self


class Definitions:
    """The `$defs` of one schema."""

    def __init__(self) -> None:
        self.schemas: dict[str, Schema] = {}
        self._names: dict[Hashable, str] = {}

    def reference(self, key: Hashable, name: str, describe: Callable[[], Schema]) -> Schema:
        """`describe` is called once for each key, so a type may contain itself."""
        if key not in self._names:
            while name in self.schemas:
                name += "_"
            self._names[key], self.schemas[name] = name, {}
            self.schemas[name] = describe()
        return {"$ref": f"#/$defs/{self._names[key]}"}


class Form(ABC):
    """How the values of one annotation are written as JSON."""

    cls: type = object
    """The class of what `read` returns."""
    json_type: str | None = None
    """As JSON Schema names it, if there is only one."""
    is_open = False
    """Whether it could read almost any JSON of that type, so that no union can tell it from another."""
    native: Any = None
    """An annotation by which msgspec alone reads it right, if there is one. That is much faster for lists."""

    @abstractmethod
    def write(self, value: Any) -> Any:
        """Plain JSON values that `read` turns back into this value. The value may also be those already."""

    @abstractmethod
    def read(self, json: Json) -> Any: ...

    @abstractmethod
    def schema(self, definitions: Definitions) -> Schema: ...

    def read_back(self, written: object) -> Any:
        try:
            json = msgspec.json.encode(written)
        except UnicodeError:
            raise Misfit("JSON cannot carry text with a lone surrogate") from None
        except ValueError as error:
            raise Misfit(str(error)) from None
        return self.read(json)

    def unexpected(self, value: object) -> Misfit:
        return Misfit(f"Expected `{self.cls.__name__}`, got `{type(value).__name__}`")


def decoded(decoder: msgspec.json.Decoder[Any], json: Json) -> Any:
    try:
        return decoder.decode(json)
    except msgspec.ValidationError as error:
        raise Misfit(str(error)) from None


def guarded(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A validator, a constructor or a codec may refuse a value with any exception."""
    try:
        return function(*args, **kwargs)
    except RecursionError:
        raise
    except Exception as error:
        raise Misfit(
            str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        ) from error
