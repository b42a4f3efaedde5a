"""A handler's parameters, from the schema that its type declares, and the values that each one takes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw

from jobyard.errors import Invalid
from jobyard.messages.codec import decode, encode
from jobyard.messages.jobs import NewJob
from jobyard_cli.fan_out.cells import READERS, Spelling, read_choice
from jobyard_overview.arguments import check_arguments

Schema = dict[str, Any]

_JSON_TYPES = {b'"': "string", b"t": "boolean", b"f": "boolean", b"n": "null", b"[": "array", b"{": "object"}
_SAYS_ONLY_THE_KIND = {"type", "format", "enum", "title", "description", "default"}
_NOTHING = {"null", "none", "nan", "n/a", "#n/a", "na", r"\n"}


class Parameter:
    def __init__(
        self, name: str, schema: Schema, components: Schema, required: bool = False, is_extra: bool = False
    ) -> None:
        """An extra one goes to the handler's `**others`."""
        self.name, self.required, self._has_default = name, required, not (required or is_extra)
        options = list(_options(schema, components))
        self._kinds = {_kind(option) for option in options}
        self._choices = [each for option in options for each in option.get("enum", ())]
        self._readers = [reader for kind, reader in READERS.items() if kind in self._kinds]
        self._takes_text = not self._kinds.isdisjoint({"string", "any", "coded"})
        # The API's check costs more than all the rest, so it is spared where reading proves as much.
        self._is_plain = self._kinds.isdisjoint({"array", "object", "coded"}) and all(
            option.keys() <= _SAYS_ONLY_THE_KIND for option in options
        )
        self._schema = encode({"properties": {name: schema}, "$defs": components})

    def from_cell(self, text: str, spelling: Spelling) -> bytes | None:
        """The value as JSON. None leaves the argument out, so that the handler's default applies."""
        word = text.strip()
        if not (text if self._takes_text else word):
            takes_empty = not self._kinds.isdisjoint({"null", "string", "any"}) or "" in self._choices
            if self._has_default or not (takes_empty or self.required):
                return None
            if not takes_empty:
                raise Invalid("is empty, but the parameter needs a value")
            return self._checked(b"null" if "null" in self._kinds else b'""')
        try:
            value = self._read(text, spelling)
        except Invalid:
            if "null" in self._kinds and word.lower() in _NOTHING:
                return b"null"
            raise
        return self._checked(value)

    def from_json(self, raw: Raw, spelling: Spelling) -> bytes:
        """What the API would take stays as it is. Other text is read as a cell is."""
        given = bytes(raw)
        if "any" in self._kinds:
            return self._checked(_in_range(given, Any))
        kind = _JSON_TYPES.get(given[:1]) or ("integer" if given.lstrip(b"-").isdigit() else "number")
        if kind in self._kinds:
            return self._checked(_in_range(given, Any))
        if kind == "integer" and "number" in self._kinds:
            self._ask_the_schema(_in_range(given, float))
            return given
        if kind == "string" and not self._takes_text:
            value = decode(given, str)
            if "decimal" in self._kinds and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
                return self._checked(given)
            return self._checked(self._read(value, spelling))
        # Data frames write a column of whole numbers like this once it has a gap.
        if "integer" in self._kinds and (whole := re.fullmatch(rb"(-?[0-9]{1,15})\.0+", given)):
            return self._checked(whole[1])
        self._ask_the_schema(given)
        return given

    def _read(self, text: str, spelling: Spelling) -> bytes:
        if self._takes_text:
            # In a union with text, 7 is a number, and 007 stays text.
            for reader in self._readers:
                with suppress(Invalid):
                    if (value := reader(text, spelling)) == text.encode():
                        return value
            return encode(text)
        refusals = []
        if self._choices:
            try:
                return read_choice(text, self._choices)
            except Invalid as refusal:
                refusals.append(refusal)
        if not self._kinds.isdisjoint({"integer", "number", "decimal"}):
            text = spelling.currencies.number_in(text.strip(), self.name)
        for reader in self._readers:
            try:
                return reader(text.strip(), spelling)
            except Invalid as refusal:
                refusals.append(refusal)
        raise refusals[-1] if refusals else Invalid("is a value, but the parameter takes only null")

    def _checked(self, value: bytes) -> bytes:
        if not self._is_plain:
            self._ask_the_schema(value)
        return value

    def _ask_the_schema(self, value: bytes) -> None:
        try:
            check_arguments(NewJob(app="", type="", args=Raw(encode({self.name: Raw(value)}))), self._schema)
        except Invalid as error:
            cause = str(error).removeprefix("the arguments of : ").removeprefix(f"{self.name}: ")
            raise Invalid(f"does not fit: {cause}") from None


class Parameters:
    def __init__(self, schema: Schema | None) -> None:
        components = (schema or {}).get("$defs", {})
        root = next(_options(schema or {}, components))
        self._components, self._others = components, root.get("additionalProperties", True)
        self.takes_any_name = self._others is not False
        self.by_name = {
            name: Parameter(name, each, components, name in root.get("required", ()))
            for name, each in root.get("properties", {}).items()
        }
        self.required = {name for name, each in self.by_name.items() if each.required}

    def extra(self, name: str) -> Parameter:
        return Parameter(name, {} if self._others is True else self._others, self._components, is_extra=True)


def _in_range(value: bytes, kind: Any) -> bytes:
    """Well-formed JSON can still hold a number like 1e999, which the API refuses."""
    try:
        decode(value, kind)
    except Invalid as error:
        raise Invalid(f"does not fit: {error}") from None
    return value


def _options(schema: Schema, components: Schema) -> Iterator[Schema]:
    """The members of a union, with references followed."""
    beside = {word: value for word, value in schema.items() if word not in ("$ref", "anyOf", "oneOf")}
    if "$ref" in schema:
        yield from _options(components[schema["$ref"].rpartition("/")[2]] | beside, components)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        for option in options:
            yield from _options(option | beside, components)
    else:
        yield schema | {"enum": [schema["const"]]} if "const" in schema else schema


def _kind(option: Schema) -> str:
    """`coded` is text with a form that only the API's check knows, such as base64 or a duration."""
    if "enum" in option:
        return "null" if option["enum"] == [None] else "choice"
    spelling = str(option.get("format", option.get("contentEncoding", ""))).removeprefix("partial-")
    if spelling and option.get("type") == "string":
        return spelling if spelling in READERS else "coded"
    return str(option.get("type", "any"))
