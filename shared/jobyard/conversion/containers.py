"""Lists, sets, tuples and dicts, and whatever JSON holds where there is no annotation."""

from collections import abc
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw

from jobyard import limits
from jobyard.conversion.form import Definitions, Form, Json, Misfit, Schema, decoded, guarded
from jobyard.conversion.scalars import PLAIN, as_plain, is_numpy
from jobyard.errors import TooLarge
from jobyard.names import quoted

ITEMS = msgspec.json.Decoder(list[Raw])
MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_ANY = msgspec.json.Decoder()
_RAW = msgspec.json.Decoder(Raw)

_NO_LISTS = (str, bytes, bytearray, memoryview, abc.Mapping)
_LISTS = (abc.Sequence, abc.Set, abc.ValuesView, abc.Iterator)


class Anything(Form):
    """With nothing to read it by, a value must be one that JSON has. A tuple counts as a list."""

    native: Any = Any

    def write(self, value: Any) -> Any:
        if type(value) in (str, int):
            return value
        if isinstance(value, abc.Mapping):
            return _ANY_DICT.write(value)
        if isinstance(value, list) or type(value) is tuple:
            return _each(self.write, value)
        if isinstance(value, Raw):
            # Its text is copied in as it is, and could break the message that carries it.
            return guarded(_RAW.decode, value)
        if type(plain := as_plain(value)) in PLAIN:
            return plain
        raise Misfit(
            f"JSON has no `{type(value).__name__}`: annotate its type, or convert it to a plain value"
        )

    def read(self, json: Json) -> Any:
        return decoded(_ANY, json)

    def schema(self, definitions: Definitions) -> Schema:
        return {}


class Unparsed(Anything):
    cls, native = Raw, None

    def read(self, json: Json) -> Any:
        return Raw(bytes(json))


class _Sized(Form):
    is_open = True

    def __init__(self, cls: type, sizes: tuple[int, int | None]) -> None:
        self.cls, (self._least, self._most) = cls, sizes

    def _check_size(self, size: int) -> None:
        if size < self._least or (self._most is not None and size > self._most):
            bound = "" if self._least == self._most else ">= " if size < self._least else "<= "
            wanted = self._least if size < self._least else self._most
            raise Misfit(f"Expected `{self.json_type}` of length {bound}{wanted}")

    def _size_schema(self, noun: str) -> Schema:
        sizes = {f"min{noun}": self._least or None, f"max{noun}": self._most}
        return {"type": self.json_type} | {word: size for word, size in sizes.items() if size is not None}


class Items(_Sized):
    """`forms` has one for each position of a tuple of fixed length, or else one for all items."""

    json_type = "array"

    def __init__(
        self,
        cls: type,
        forms: Form | Sequence[Form],
        sizes: tuple[int, int | None],
        takes_any_iterable: bool = False,
    ) -> None:
        super().__init__(cls, sizes)
        self._forms, self._takes = forms, abc.Iterable if takes_any_iterable else _LISTS
        native = isinstance(forms, Form) and forms.native
        self._at_once = msgspec.json.Decoder(list[native]) if native else None  # type: ignore[valid-type]

    def write(self, value: Any) -> Any:
        value = value.tolist() if is_numpy(value) else value
        if isinstance(value, _NO_LISTS) or not isinstance(value, self._takes):
            raise self.unexpected(value)
        written = self._by_form("write", listed(value))
        if issubclass(self.cls, abc.Set):
            self.read_back(written)
        return written

    def read(self, json: Json) -> Any:
        items = None
        if self._at_once:
            # The slow way says where the fault is.
            with suppress(msgspec.ValidationError):
                self._check_size(len(items := self._at_once.decode(json)))
        items = self._by_form("read", decoded(ITEMS, json)) if items is None else items
        return items if self.cls is list else guarded(iter if self.cls is abc.Iterator else self.cls, items)

    def _by_form(self, verb: str, items: list[Any]) -> list[Any]:
        self._check_size(len(items))
        if isinstance(self._forms, Form):
            return _each(getattr(self._forms, verb), items)
        return _each(lambda pair: getattr(pair[0], verb)(pair[1]), zip(self._forms, items, strict=True))

    def schema(self, definitions: Definitions) -> Schema:
        if isinstance(self._forms, Form):
            return self._size_schema("Items") | {"items": self._forms.schema(definitions)}
        each = [form.schema(definitions) for form in self._forms]
        return self._size_schema("Items") | ({"prefixItems": each} if each else {})


class Entries(_Sized):
    """JSON's keys are text. A key that is written as a number is that number in quotes."""

    json_type = "object"

    def __init__(self, cls: type, key: Form, value: Form, sizes: tuple[int, int | None] = (0, None)) -> None:
        if key.json_type in ("array", "object"):
            raise Misfit(
                f"JSON's keys are text, so they cannot be a `{key.cls.__name__}`: use a list of pairs"
            )
        super().__init__(cls, sizes)
        self._key, self._value, self._keeps_text = key, value, key.native in (str, Any)

    def write(self, value: Any) -> Any:
        if not isinstance(value, abc.Mapping):
            raise self.unexpected(value)
        self._check_size(len(value))
        written, write = {}, self._value.write
        for key, member in value.items():
            text = key if self._keeps_text and type(key) is str else self._write_key(key)
            try:
                written[text] = write(member)
            except Misfit as misfit:
                raise misfit.within(f"[{quoted(text)}]") from misfit.__cause__
        if len(written) < len(value):
            raise Misfit("two of its keys are the same once they are text")
        return written

    def _write_key(self, key: object) -> str:
        with suppress(Misfit):
            written = self._key.write(key)
            text = written if isinstance(written, str) else msgspec.json.encode(written).decode()
            if self._key.write(self._read_key(text)) == written:
                return text
        name = type(key).__name__
        raise Misfit(
            f"a key of type `{name}` does not fit, or would arrive as text: annotate it as dict[{name}, …]"
        )

    def read(self, json: Json) -> Any:
        members, entries, read = decoded(MEMBERS, json), {}, self._value.read
        self._check_size(len(members))
        for text, member in members.items():
            try:
                entries[text if self._keeps_text else self._read_key(text)] = read(member)
            except Misfit as misfit:
                raise misfit.within(f"[{quoted(text)}]") from misfit.__cause__
        if len(entries) < len(members):
            raise Misfit("two of its keys stand for the same value")
        return entries if self.cls is dict else self.cls(entries)

    def _read_key(self, text: str) -> Any:
        try:
            return self._key.read_back(text)
        except Misfit:
            with suppress(msgspec.DecodeError):
                return self._key.read(text.encode())
            raise

    def schema(self, definitions: Definitions) -> Schema:
        schema = self._size_schema("Properties") | {"additionalProperties": self._value.schema(definitions)}
        if self._key.json_type == "integer":
            schema["propertyNames"] = {"pattern": "^-?(0|[1-9][0-9]*)$"}
        elif self._key.json_type == "string" and not self._keeps_text:
            schema["propertyNames"] = self._key.schema(definitions)
        return schema


ANYTHING = Anything()
_ANY_DICT = Entries(dict, ANYTHING, ANYTHING)


def listed(items: Iterable[Any]) -> list[Any]:
    """An item takes at least two bytes, and an iterator may never end."""
    taken = list(islice(items, limits.VALUE_BYTES // 2))
    if len(taken) == limits.VALUE_BYTES // 2:
        raise Misfit("it has more items than fit in the limit of 256 KiB", TooLarge)
    return taken


def _each(convert: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    done: list[Any] = []
    try:
        for item in items:
            done.append(convert(item))
    except Misfit as misfit:
        raise misfit.within(f"[{len(done)}]") from misfit.__cause__
    return done
