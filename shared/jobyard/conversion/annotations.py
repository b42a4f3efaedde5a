"""Turns an annotation into its form."""

import collections
import ipaddress
import os
import typing
from collections import abc
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, TypeVar, get_args, get_origin
from zoneinfo import ZoneInfo

import msgspec
from msgspec import NODEFAULT, UNSET

from jobyard.conversion.classes import outline
from jobyard.conversion.codecs import Codecs, Coded
from jobyard.conversion.containers import ANYTHING, Entries, Items, Unparsed
from jobyard.conversion.form import Form, Misfit
from jobyard.conversion.records import Field, Record
from jobyard.conversion.scalars import PLAIN, SPELLINGS, Constructed, Members, Scalar
from jobyard.conversion.scope import Scope, annotations_of
from jobyard.conversion.unions import Alias, Union
from jobyard.errors import Invalid

_ANY = (Any, object, typing.NoReturn, typing.Never, abc.Hashable)
_STAND_INS: dict[Any, Any] = {None: NoneType, typing.LiteralString: str, os.PathLike: Path}
_QUALIFIERS = ("Final", "Required", "NotRequired", "ReadOnly")
_FROM_TEXT = (PurePath, ZoneInfo, ipaddress._IPAddressBase)
_ITEMS: dict[object, type] = {
    **{each: each for each in (list, set, frozenset, tuple, collections.deque, abc.Iterator)},
    **dict.fromkeys([abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([abc.Set, abc.MutableSet], set),
}
_ENTRIES: dict[object, type] = {
    **{each: each for each in (dict, collections.OrderedDict, collections.Counter)},
    **dict.fromkeys([abc.Mapping, abc.MutableMapping], dict),
}


class _Unsupported(Misfit):
    """A class that no form is written for."""


class Forms:
    """`for_readers` is for results, which other programs and other releases read.

    Those show all fields of a pydantic model. With `ignores_unknown`, fields that a class lacks are dropped.
    """

    def __init__(self, codecs: Codecs, *, for_readers: bool = False, ignores_unknown: bool = False) -> None:
        self._codecs, self._for_readers, self._ignores_unknown = codecs, for_readers, ignores_unknown
        self._made: dict[object, Form] = {}
        self._unsettled: list[Union] = []

    def named(self, what: str, annotation: object, scope: Scope, advice: str = "") -> Form:
        """Raises `Invalid`, naming `what`, if the annotation cannot be carried."""
        try:
            form = self._form(annotation, scope)
            while self._unsettled:
                self._unsettled.pop().settle()
        except Misfit as misfit:
            raise Invalid(
                f"{what}{misfit.path}: {misfit.cause}" + advice * isinstance(misfit, _Unsupported)
            ) from None
        return form

    def add_keywords(self, record: Record, what: str, annotation: object, scope: Scope) -> None:
        """For `**each: Decimal`, or `**fields: Unpack[SomeTypedDict]`."""
        with suppress(Misfit):
            annotation = scope.evaluate(annotation)
        if getattr(get_origin(annotation), "_name", None) != "Unpack":
            record.others = self.named(what, annotation, scope)
        elif isinstance(typed_dict := self.named(what, get_args(annotation)[0], scope), Record):
            record.fields |= typed_dict.fields

    def _form(self, annotation: Any, scope: Scope, constraints: Sequence[msgspec.Meta] = ()) -> Form:
        if isinstance(annotation, str | ForwardRef):
            text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
            key = text, scope, *constraints
            return self._recursive(key, text, scope.evaluate(annotation), scope, constraints)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if not isinstance(origin, abc.Hashable):
            raise Misfit(f"{annotation!r} is not a type: annotate it with one, like list[int]")
        origin = _STAND_INS.get(origin, origin)
        if coded := self._coded(annotation, origin):
            return coded
        if _is_for_pydantic(annotation, self._codecs):
            from jobyard.conversion.pydantic_models import Validated

            return Validated(annotation, self._for_readers, self._ignores_unknown)
        if origin is Annotated:
            more = [each for each in arguments[1:] if isinstance(each, msgspec.Meta)]
            return self._form(arguments[0], scope, [*more, *constraints])
        if origin in _ANY:
            return ANYTHING
        if origin in (typing.Union, UnionType):
            return self._union(
                [self._form(each, scope) for each in arguments if each is not msgspec.UnsetType]
            )
        if origin is Literal:
            by_class = {
                type(each): [one for one in arguments if type(one) is type(each)] for each in arguments
            }
            return self._union([_literal(cls, values) for cls, values in by_class.items()])
        if isinstance(origin, TypeVar):
            limit = origin.__bound__ or (
                typing.Union[*origin.__constraints__] if origin.__constraints__ else Any
            )
            return scope.bound.get(origin) or self._form(limit, scope)
        if origin is abc.Callable or not isinstance(origin, type):
            return self._unwrapped(annotation, origin, scope, constraints)
        if origin in _ITEMS or origin in _ENTRIES:
            return self._container(annotation, origin, scope, constraints)
        if scalar := _scalar(origin, constraints):
            return scalar
        return self._record(origin, [self._form(each, scope) for each in arguments])

    def _unwrapped(
        self, annotation: Any, origin: Any, scope: Scope, constraints: Sequence[msgspec.Meta]
    ) -> Form:
        """Of a `NewType`, a `type` statement, or a qualifier such as `Final`."""
        if hasattr(origin, "__supertype__"):
            return self._form(origin.__supertype__, scope, constraints)
        if type(origin).__name__ == "TypeAliasType":
            forms = [self._form(each, scope) for each in get_args(annotation)]
            home = replace(
                Scope.of_definition(origin), bound=dict(zip(origin.__type_params__, forms, strict=False))
            )
            return self._recursive(
                (origin, *forms, *constraints), origin.__name__, origin.__value__, home, constraints
            )
        if getattr(origin, "_name", None) in _QUALIFIERS:
            return self._form(next(iter(get_args(annotation)), Any), scope, constraints)
        raise _unsupported(annotation)

    def _recursive(
        self, key: object, name: str, value: object, scope: Scope, constraints: Sequence[msgspec.Meta]
    ) -> Form:
        if key not in self._made:
            self._made[key] = alias = Alias(name if name.isidentifier() else "Alias")
            self._made[key] = alias.form = self._form(value, scope, constraints)
        return self._made[key]

    def _coded(self, annotation: Any, origin: Any) -> Form | None:
        codec = next((codec for kind, codec in self._codecs.items() if kind in (annotation, origin)), None)
        if not codec:
            return None
        encode = codec[0]
        returns = encode if isinstance(encode, type) else annotations_of(encode).get("return", Any)
        # Without its own codec, which may be one that turns a type's values into others of that type.
        others = Forms({kind: each for kind, each in self._codecs.items() if each is not codec})
        others._unsettled = self._unsettled
        while hasattr(origin, "__supertype__"):
            origin = origin.__supertype__
        return Coded(
            origin if isinstance(origin, type) else object,
            codec,
            others._form(returns, Scope.of_function(encode)),
        )

    def _union(self, members: list[Form]) -> Form:
        members = [
            each for member in members for each in (member.members if isinstance(member, Union) else [member])
        ]
        if len(members) == 1 or ANYTHING in members:
            return members[0] if len(members) == 1 else ANYTHING
        if sum(isinstance(each, Record) for each in members) > 1:
            members = [
                replace(each, needs_tag=True) if isinstance(each, Record) else each for each in members
            ]
        self._unsettled.append(union := Union(members))
        return union

    def _container(
        self, annotation: Any, origin: type, scope: Scope, constraints: Sequence[msgspec.Meta]
    ) -> Form:
        arguments = get_args(annotation)
        forms = [self._form(each, scope) for each in arguments if each is not ...]
        least = next((each.min_length for each in constraints if each.min_length), 0)
        most = next((each.max_length for each in constraints if each.max_length is not None), None)
        if origin in _ENTRIES:
            key, value, *_ = *forms, ANYTHING, ANYTHING
            return Entries(_ENTRIES[origin], key, value, (least, most))
        if origin is tuple and ... not in arguments and (arguments or annotation == tuple[()]):
            return Items(tuple, forms, (len(forms), len(forms)))
        takes_any_iterable = origin in (abc.Iterable, abc.Collection)
        return Items(_ITEMS[origin], next(iter(forms), ANYTHING), (least, most), takes_any_iterable)

    def _record(self, cls: type, arguments: list[Form]) -> Form:
        if made := self._made.get((cls, *arguments)):
            return made
        if not (outlined := outline(cls)):
            raise _unsupported(cls)
        record, declared = outlined
        self._made[cls, *arguments], record.ignores_unknown = record, self._ignores_unknown
        if record.tag:
            key, tag = record.tag
            record.fields[key] = Field(None, Scalar(type(tag), Literal[tag]), is_required=False)
        annotations = self._field_annotations(cls, arguments)
        for name, key, default in declared:
            annotation, scope = annotations.get(name, (Any, Scope({})))
            try:
                form = self._form(annotation, scope)
                # A typed dict does not know of these qualifiers where they are quoted.
                qualifier = getattr(get_origin(scope.evaluate(annotation)), "_name", None)
            except Misfit as misfit:
                raise misfit.within(f".{name}") from None
            is_required = {"Required": True, "NotRequired": False}.get(qualifier or "", default is NODEFAULT)
            record.fields[key] = Field(name, form, is_required, UNSET if default is NODEFAULT else default)
        return record

    def _field_annotations(self, cls: type, arguments: list[Form]) -> dict[str, tuple[object, Scope]]:
        """With those of its bases, each in the scope of the class that has it."""
        bound = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
        scope, found = replace(Scope.of_definition(cls), bound=bound), dict[str, tuple[object, Scope]]()
        for base in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
            if isinstance(parent := get_origin(base) or base, type) and parent not in (
                object,
                typing.Generic,
            ):
                found |= self._field_annotations(parent, [self._form(each, scope) for each in get_args(base)])
        return found | {name: (annotation, scope) for name, annotation in annotations_of(cls).items()}


def _literal(cls: type, values: list[Any]) -> Form:
    return Members(cls, values) if issubclass(cls, Enum) else Scalar(cls, Literal[*values])


def _scalar(cls: type, constraints: Sequence[msgspec.Meta]) -> Form | None:
    if cls in PLAIN or cls in SPELLINGS or issubclass(cls, Enum):
        return Scalar(cls, cls, constraints)
    if cls is msgspec.Raw:
        return Unparsed()
    base = (
        str if issubclass(cls, _FROM_TEXT) else next((each for each in PLAIN if issubclass(cls, each)), None)
    )
    return Constructed(cls, Scalar(base, base, constraints)) if base else None


def _is_for_pydantic(annotation: Any, codecs: Codecs) -> bool:
    """Its models and types, a union of those, and what carries its constraints or validators."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        packages = {type(each).__module__.partition(".")[0] for each in arguments[1:]}
        is_its_own = any(hasattr(each, "__get_pydantic_core_schema__") for each in arguments[1:])
        return (
            is_its_own
            or "pydantic" in packages
            or ("annotated_types" in packages and bool(find_spec("pydantic")))
        )
    if type(origin).__name__ == "TypeAliasType":
        return get_origin(origin.__value__) is Annotated and _is_for_pydantic(origin.__value__, codecs)
    if origin in (typing.Union, UnionType):
        members = [each for each in arguments if each is not NoneType]
        return len(members) > 1 and all(
            _is_for_pydantic(each, codecs) and each not in codecs for each in members
        )
    return isinstance(origin, type) and any(
        hasattr(origin, name) for name in ("__get_pydantic_core_schema__", "__pydantic_validator__")
    )


def _unsupported(annotation: Any) -> Misfit:
    name = annotation.__name__ if isinstance(annotation, type) else repr(annotation)
    return _Unsupported(
        f"JSON cannot carry a `{name}`. Pass something that identifies it, such as an id,"
        f" or say how to write and read it with App(codecs={{{name}: (encode, decode)}})"
    )
