"""A handler's parameters and return type: how its arguments are checked, written and read."""

import copy
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from msgspec import NODEFAULT, UNSET, Raw

from jobyard.args_schema import schema_of
from jobyard.errors import Invalid, JobyardError
from jobyard.messages.codec import decode
from jobyard.values import check_unchanged, encode_value

_Parameter = inspect.Parameter

Upgrade = Callable[[dict[str, Any]], Mapping[str, Any]]


class Signature:
    """Annotations are read on first use, so they may name classes that the module defines later."""

    def __init__(
        self,
        name: str,
        handler: Callable[..., Any],
        aliases: Sequence[str] = (),
        upgrade: Upgrade | None = None,
    ) -> None:
        self._name, self._handler, self.aliases, self.upgrade = name, handler, tuple(aliases), upgrade
        self._is_of_alias = False
        self._its_arguments = f"the arguments of {name}"
        parameters = list(inspect.signature(handler).parameters.values())
        if not parameters or parameters[0].kind > _Parameter.POSITIONAL_OR_KEYWORD:
            raise Invalid(f"{name}: a handler takes the context first, as in `def {name}(ctx: Context, ...)`")
        self._named: list[inspect.Parameter] = []
        self._takes_any_name = False
        for parameter in parameters[1:]:
            if parameter.kind in (_Parameter.POSITIONAL_ONLY, _Parameter.VAR_POSITIONAL):
                raise Invalid(f"{name}: arguments are stored by name, so `{parameter}` cannot be a parameter")
            if parameter.kind is _Parameter.VAR_KEYWORD:
                self._takes_any_name = True
            else:
                self._named.append(parameter)

    @property
    def required(self) -> list[str]:
        return [parameter.name for parameter in self._named if parameter.default is _Parameter.empty]

    def encode_args(self, args: tuple[object, ...], kwargs: dict[str, object]) -> bytes:
        if args:
            names = [parameter.name for parameter in self._named[: len(args)]]
            if len(args) > len(names) or not kwargs.keys().isdisjoint(names):
                raise Invalid(f"{self._its_arguments}: too many are given by position")
            kwargs = dict(zip(names, args, strict=True)) | kwargs
        encoded = encode_value(kwargs, self._its_arguments)
        if (arriving := self._decoded(encoded)) != kwargs:
            for name, arrives in arriving.items():
                check_unchanged(kwargs[name], arrives, f"{self._its_arguments}: {name}")
        return encoded

    def decode_args(self, encoded: bytes | Raw) -> dict[str, Any]:
        """Arguments that were left out stay out, so that the handler's own defaults apply."""
        if not self.upgrade:
            return self._decoded(encoded)
        if not self._is_of_alias:
            with suppress(Invalid):
                return self._decoded(encoded)
        try:
            upgraded = dict(self.upgrade(decode(encoded, dict[str, Any])))
        except Exception as error:
            raise Invalid(f"{self._its_arguments}: its upgrade raised {error!r}") from error
        return self._decoded(encode_value(upgraded, self._its_arguments))

    def under(self, name: str) -> "Signature":
        """For the jobs that were enqueued under this one of the type's names."""
        if name not in self.aliases:
            return self
        renamed = copy.copy(self)
        renamed._is_of_alias = True
        return renamed

    def _decoded(self, encoded: bytes | Raw) -> dict[str, Any]:
        if not self._named and len(encoded) == 2:
            return {}
        try:
            typed = msgspec.structs.asdict(decode(encoded, self._struct, "argument"))
            given = decode(encoded, dict[str, Any]) if self._takes_any_name else {}
        except Invalid as error:
            raise Invalid(f"{self._its_arguments}: {error}") from None
        for name, value in typed.items():
            if value is not UNSET:
                given[name] = value
        return given

    def encode_result(self, result: object) -> bytes:
        return encode_value(result, "the result")

    def decode_result(self, encoded: Raw) -> Any:
        try:
            return decode(encoded, self._result_type)
        except Invalid as error:
            raise JobyardError(
                f"the result of {self._name} does not fit its return annotation: {error}"
            ) from None

    @cached_property
    def args_schema(self) -> dict[str, Any]:
        try:
            return schema_of(self._struct)
        except (TypeError, NameError) as error:
            raise Invalid(f"{self._name} has a parameter that JSON cannot carry: {error}") from None

    @cached_property
    def _struct(self) -> type[msgspec.Struct]:
        fields = [
            (
                each.name,
                self._resolved(each.annotation),
                NODEFAULT if each.default is _Parameter.empty else UNSET,
            )
            for each in self._named
        ]
        return msgspec.defstruct(
            "Arguments", fields, kw_only=True, forbid_unknown_fields=not self._takes_any_name
        )

    @cached_property
    def _result_type(self) -> Any:
        kind = self._resolved(inspect.signature(self._handler).return_annotation)
        return Any if kind in (typing.NoReturn, typing.Never, object) else kind

    def _resolved(self, annotation: object) -> Any:
        """One annotation at a time, since that of the context may exist only for the type checker."""
        if annotation is _Parameter.empty or annotation is object:
            return Any

        def holder() -> None: ...

        holder.__annotations__ = {"value": annotation}
        scope = getattr(inspect.unwrap(self._handler), "__globals__", {})
        try:
            return typing.get_type_hints(holder, scope, include_extras=True)["value"]
        except NameError as error:
            raise Invalid(f"{self._name}: an annotation cannot be resolved at run time: {error}") from None
