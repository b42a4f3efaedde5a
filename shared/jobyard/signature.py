"""A handler's parameters and return type: how its arguments and its result are checked, written and read."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from inspect import Parameter
from typing import Any

import msgspec
from msgspec import Raw

from jobyard.conversion import Codecs, Conversion
from jobyard.conversion.annotations import Forms
from jobyard.conversion.containers import ANYTHING
from jobyard.conversion.records import Field, Record
from jobyard.conversion.scope import Scope, signature_of
from jobyard.errors import Invalid, JobyardError
from jobyard.parameters import parameters_for_callers

Upgrade = Callable[[dict[str, Any]], Mapping[str, Any]]


class Signature:
    """Annotations are read on first use, so they may name classes that the module defines later."""

    def __init__(
        self,
        name: str,
        handler: Callable[..., Any],
        *,
        codecs: Codecs | None = None,
        supplied: Sequence[str] = (),
        aliases: Sequence[str] = (),
        upgrade: Upgrade | None = None,
    ) -> None:
        self._name, self._handler, self.codecs = name, handler, codecs or {}
        self.aliases, self.upgrade, self._is_of_alias = tuple(aliases), upgrade, False
        self._its_arguments = f"the arguments of {name}"
        self.parameters = parameters_for_callers(name, handler, supplied)
        self._names = [each.name for each in self.parameters if each.kind is not Parameter.VAR_KEYWORD]
        self._reserved = signature_of(handler).parameters.keys() - {each.name for each in self.parameters}

    @property
    def required(self) -> list[str]:
        return [
            each.name for each in self.parameters if each.name in self._names and each.default is each.empty
        ]

    def under(self, name: str) -> "Signature":
        """For the jobs that were enqueued under this one of the type's names."""
        if name not in self.aliases:
            return self
        renamed = copy.copy(self)
        renamed._is_of_alias = True
        return renamed

    def encode_args(self, args: tuple[object, ...], kwargs: dict[str, object]) -> bytes:
        if args:
            names = self._names[: len(args)]
            if len(args) > len(names) or not kwargs.keys().isdisjoint(names):
                raise Invalid(f"{self._its_arguments}: too many are given by position")
            kwargs = dict(zip(names, args, strict=True)) | kwargs
        return self._arguments.encode(kwargs)

    def decode_args(self, encoded: bytes | Raw) -> dict[str, Any]:
        """Arguments that were left out stay out, so that the handler's own defaults apply."""
        if self.upgrade and not self._is_of_alias:
            with suppress(Invalid):
                return self._arguments.decode(encoded)  # type: ignore[no-any-return]
        if self.upgrade:
            try:
                upgraded = dict(self.upgrade(msgspec.json.decode(encoded)))
            except Exception as error:
                raise Invalid(f"{self._its_arguments}: its upgrade raised {error!r}") from error
            encoded = self._arguments.encode(upgraded)
        return self._arguments.decode(encoded)  # type: ignore[no-any-return]

    def encode_result(self, result: object) -> bytes:
        try:
            return self._result.encode(result)
        except Invalid as refusal:
            # The work is done, so a plain value under a wrong annotation is kept. `decode_result` refuses it.
            with suppress(Invalid):
                encoded = Conversion(ANYTHING, "the result").encode(result)
                try:
                    self.decode_result(encoded)
                except JobyardError:
                    return encoded
            raise refusal

    def decode_result(self, encoded: bytes | Raw) -> Any:
        with suppress(Invalid):
            return self._result.decode(encoded)
        try:
            # Another release may have written it, with fields that this one lacks.
            return self._lenient_result.decode(encoded)
        except Invalid as error:
            raise JobyardError(
                f"{self._name} gave what does not fit its return annotation: {error}"
            ) from None

    def check(self) -> dict[str, Any]:
        """Raises `Invalid` for an annotation that cannot be carried. Returns the arguments' JSON Schema."""
        schema, _ = self.args_schema, self._result
        return schema

    @cached_property
    def args_schema(self) -> dict[str, Any]:
        return self._arguments.schema()

    @cached_property
    def _arguments(self) -> Conversion:
        forms, scope = Forms(self.codecs), Scope.of_function(self._handler)
        record = Record(title="Arguments", noun="argument", reserved=frozenset(self._reserved))
        for each in self.parameters:
            what, annotation = f"{self._name}: parameter {each.name}", _or_any(each.annotation)
            if each.kind is Parameter.VAR_KEYWORD:
                forms.add_keywords(record, what, annotation, scope)
            else:
                advice = f'. If a decorator gives it, add supplied=["{each.name}"]'
                form = forms.named(what, annotation, scope, advice)
                record.fields[each.name] = Field(each.name, form, each.default is each.empty)
        return Conversion(record, self._its_arguments)

    @cached_property
    def _result(self) -> Conversion:
        return self._result_by(Forms(self.codecs, for_readers=True))

    @cached_property
    def _lenient_result(self) -> Conversion:
        return self._result_by(Forms(self.codecs, ignores_unknown=True))

    def _result_by(self, forms: Forms) -> Conversion:
        annotation = _or_any(signature_of(self._handler).return_annotation)
        form = forms.named(f"{self._name}: its result", annotation, Scope.of_function(self._handler))
        return Conversion(form, "the result")


def _or_any(annotation: object) -> object:
    return Any if annotation is Parameter.empty else annotation
