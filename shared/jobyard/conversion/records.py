"""Values with named fields: a handler's arguments, dataclasses, structs, named tuples and typed dicts."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import UNSET

from jobyard.conversion.containers import ITEMS, MEMBERS
from jobyard.conversion.form import Definitions, Form, Json, Misfit, Schema, decoded, guarded
from jobyard.names import unknown


class Field(NamedTuple):
    name: str | None
    """In Python. A struct's tag has none."""
    form: Form
    is_required: bool
    default: Any = UNSET


@dataclass(eq=False)
class Record(Form):
    """Fields that were left out stay out, so that the defaults of the code that reads them apply."""

    cls: type = dict
    title: str = ""
    make: Callable[[dict[str, Any]], Any] | None = None
    """Makes an instance of values by name. With none, that dict is the value."""
    fields: dict[str, Field] = field(default_factory=dict)
    """By their keys in JSON."""
    others: Form | None = None
    """The form of any further fields, as for `**kwargs`. None if they are refused."""
    reserved: frozenset[str] = frozenset()
    """Names that `others` does not take."""
    noun: str = "field"
    description: str | None = None
    tag: tuple[str, object] | None = None
    needs_tag: bool = False
    is_array: bool = False
    omits_defaults: bool = False
    runs_code: bool = False
    """Whether making an instance can refuse or change its values."""
    ignores_unknown: bool = False

    def __post_init__(self) -> None:
        self.json_type = "array" if self.is_array else "object"

    def is_like(self, other: "Record") -> bool:
        def shape(record: Record) -> object:
            return {key: each.form.schema(Definitions()) for key, each in record.fields.items()}

        return self.json_type == other.json_type and shape(self) == shape(other)

    def write(self, value: Any) -> Any:
        is_instance = self.make is not None and type(value) is self.cls
        given: Mapping[Any, Any]
        if is_instance:
            given = self._members_of(value)
        elif self.is_array and type(value) in (list, tuple):
            given = self._by_position(value)
        elif not self.is_array and isinstance(value, Mapping):
            given = value
        else:
            raise self.unexpected(value)
        written = self._write_members(given)
        shaped = list(written.values()) if self.is_array else written
        if self.runs_code:
            arrives = self._write_members(self._members_of(self.read_back(shaped)))
            for key in written if is_instance else ():
                # What a set's items are written as does not keep their order.
                if arrives.get(key) != written[key] and not self._is_unordered(key):
                    raise Misfit(f"making a {self.title} changes this field again").within(f".{key}")
        return shaped

    def _is_unordered(self, key: str) -> bool:
        return self.fields[key].form.cls in (set, frozenset)

    def _members_of(self, instance: object) -> dict[str, Any]:
        members = dict([self.tag]) if self.tag else {}
        for key, each in self.fields.items():
            member = getattr(instance, each.name, UNSET) if each.name else UNSET
            if member is not UNSET and not (self.omits_defaults and member is each.default):
                members[key] = member
        return members

    def _write_members(self, given: Mapping[Any, Any]) -> dict[str, Any]:
        written, fields = {}, self.fields
        self._check_names(given, may_ignore=False)
        for key, member in given.items():
            try:
                written[key] = (fields[key].form if key in fields else self.others).write(member)  # type: ignore[union-attr]
            except Misfit as misfit:
                raise misfit.within(f".{key}") from misfit.__cause__
        return written

    def read(self, json: Json) -> Any:
        given = self._by_position(decoded(ITEMS, json)) if self.is_array else decoded(MEMBERS, json)
        if self.tag and self.tag[0] in given:
            # First, so that a union gives up on the wrong member before it reads any further.
            self.fields[self.tag[0]].form.read(given[self.tag[0]])
        self._check_names(given, self.ignores_unknown)
        values = {}
        for key, member in given.items():
            try:
                if known := self.fields.get(key):
                    if known.name:
                        values[known.name] = known.form.read(member)
                elif self.others:
                    values[key] = self.others.read(member)
            except Misfit as misfit:
                raise misfit.within(f".{key}") from misfit.__cause__
        return guarded(self.make, values) if self.make else values

    def _by_position(self, items: Any) -> dict[str, Any]:
        if len(items) > len(self.fields) and not self.ignores_unknown:
            raise Misfit(f"Expected `array` of length <= {len(self.fields)}")
        return dict(zip(self.fields, items, strict=False))

    def _check_names(self, given: Mapping[Any, Any], may_ignore: bool) -> None:
        if given.keys() == self.fields.keys():
            return
        # A misspelt name also leaves a required one missing, and is the better thing to be told.
        for key in () if may_ignore else given:
            if key not in self.fields and (not self.others or key in self.reserved):
                raise Misfit(unknown(self.noun, str(key), self.fields))
        for key, each in self.fields.items():
            if key not in given and (each.is_required or (self.needs_tag and not each.name)):
                raise Misfit(f"Object missing required field `{key}`")

    def schema(self, definitions: Definitions) -> Schema:
        return definitions.reference(id(self.fields), self.title, lambda: self._describe(definitions))

    def _describe(self, definitions: Definitions) -> Schema:
        each = {key: known.form.schema(definitions) for key, known in self.fields.items()}
        for key, known in self.fields.items():
            if known.default is not UNSET:
                with suppress(Misfit):
                    each[key] = each[key] | {"default": known.form.write(known.default)}
        required = [key for key, known in self.fields.items() if known.is_required or not known.name]
        schema: Schema = {"title": self.title, "type": self.json_type}
        if self.description:
            schema["description"] = self.description
        if self.is_array:
            sizes = {"minItems": len(required), "maxItems": len(each)}
            return schema | sizes | ({"prefixItems": list(each.values())} if each else {})
        others = self.others.schema(definitions) if self.others else False
        return (
            schema
            | {"properties": each, "required": required}
            | ({} if others == {} else {"additionalProperties": others})
        )
