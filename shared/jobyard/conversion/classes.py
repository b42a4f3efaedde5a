"""How each kind of class with fields says what those are, and how its instances are made."""

import dataclasses
import inspect
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import NODEFAULT, UNSET

from jobyard.conversion.form import Misfit
from jobyard.conversion.records import Record

_FROM_FACTORY = UNSET


class Declared(NamedTuple):
    name: str
    key: str
    default: Any
    """`NODEFAULT` if the field is required, and `UNSET` if it is optional but has no one value."""


def outline(cls: Any) -> tuple[Record, list[Declared]] | None:
    """The record that a class is written as, still without its fields. None for any other kind of class."""
    record = partial(Record, cls=cls, title=cls.__name__, description=_description(cls))
    if issubclass(cls, msgspec.Struct):
        config, names = cls.__struct_config__, cls.__struct_fields__
        defaults = [*[NODEFAULT] * (len(names) - len(cls.__struct_defaults__)), *cls.__struct_defaults__]
        defaults = [_FROM_FACTORY if type(each).__name__ == "Factory" else each for each in defaults]
        return record(
            make=lambda values: cls(**values),
            tag=(config.tag_field, config.tag) if config.tag_field else None,
            is_array=config.array_like,
            omits_defaults=config.omit_defaults and not config.array_like,
            runs_code=hasattr(cls, "__post_init__"),
        ), list(map(Declared, names, cls.__struct_encode_fields__, defaults))
    if dataclasses.is_dataclass(cls):
        fields = dataclasses.fields(cls)
        if any(each._field_type.name == "_FIELD_INITVAR" for each in cls.__dataclass_fields__.values()):  # type: ignore[attr-defined]
            raise Misfit(f"{cls.__name__} has an `InitVar`, which its instances do not keep: give it a codec")  # type: ignore[union-attr]
        made = record(make=partial(_make_dataclass, cls, fields), runs_code=hasattr(cls, "__post_init__"))
        return made, [Declared(each.name, each.name, _default_of(each)) for each in fields]
    if attributes := getattr(cls, "__attrs_attrs__", None):
        declared = [Declared(each.name, each.name, _default_in_attrs(each)) for each in attributes]
        return record(make=partial(_make_with_attrs, cls), runs_code=True), declared
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        declared = [Declared(name, name, cls._field_defaults.get(name, NODEFAULT)) for name in cls._fields]
        return record(make=lambda values: cls(**values), is_array=True), declared
    if issubclass(cls, dict) and hasattr(cls, "__required_keys__"):
        keys = {
            **dict.fromkeys(sorted(cls.__required_keys__), NODEFAULT),
            **dict.fromkeys(sorted(cls.__optional_keys__), UNSET),
        }
        return record(cls=dict), [Declared(name, name, default) for name, default in keys.items()]
    return None


def _description(cls: type) -> str | None:
    """A dataclass without a docstring is given its signature, whose defaults may hold memory addresses."""
    text = vars(cls).get("__doc__")
    return (
        inspect.cleandoc(text) if isinstance(text, str) and not text.startswith(f"{cls.__name__}(") else None
    )


def _default_of(field: dataclasses.Field[Any]) -> Any:
    if field.default is not dataclasses.MISSING:
        return field.default
    return NODEFAULT if field.init and field.default_factory is dataclasses.MISSING else _FROM_FACTORY


def _make_dataclass(cls: Any, fields: tuple[dataclasses.Field[Any], ...], values: dict[str, Any]) -> object:
    """Not through `__init__`, which need not take every field."""
    instance = cls.__new__(cls)
    for field in fields:
        if field.name in values:
            object.__setattr__(instance, field.name, values[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(instance, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(instance, field.name, field.default)
    if hasattr(instance, "__post_init__"):
        instance.__post_init__()
    return instance


def _default_in_attrs(attribute: Any) -> Any:
    if repr(attribute.default) == "NOTHING" and attribute.init:
        return NODEFAULT
    return _FROM_FACTORY


def _make_with_attrs(cls: Any, values: dict[str, Any]) -> object:
    given = [each for each in cls.__attrs_attrs__ if each.name in values]
    instance = cls(**{each.alias: values[each.name] for each in given if each.init})
    for each in given:
        if not each.init:
            object.__setattr__(instance, each.name, values[each.name])
    return instance
