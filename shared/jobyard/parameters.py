"""Which of a handler's parameters its callers give."""

import re
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any, get_args, get_origin

from jobyard.context import Context
from jobyard.conversion.form import Misfit
from jobyard.conversion.scope import Scope, signature_of
from jobyard.errors import Invalid
from jobyard.names import quoted, unknown

_NAME_OF_A_CONTEXT = re.compile(r"_*c?_*|.*(ctx|context).*", re.IGNORECASE)


def parameters_for_callers(
    name: str, handler: Callable[..., Any], supplied: Sequence[str]
) -> list[Parameter]:
    """All but the context, and those that a decorator has `supplied`."""
    declared = signature_of(handler).parameters
    if isinstance(supplied, str):
        raise Invalid(f"{name}: supplied: give a list, like [{quoted(supplied)}]")
    for each in supplied:
        if each not in declared:
            raise Invalid(f"{name}: supplied: {unknown('parameter', each, declared)}")
    parameters = [each for each in declared.values() if each.name not in supplied]
    usage = f"{name}: a handler takes the context first, as in `def {name}(ctx: Context, ...)`"
    if not parameters or (first := parameters.pop(0)).kind > Parameter.POSITIONAL_OR_KEYWORD:
        raise Invalid(usage)
    if not _takes_context(first, Scope.of_function(handler)):
        raise Invalid(
            f"{usage}, so `{first.name}` would get the context. If it should, annotate it as Context"
        )
    for parameter in parameters:
        if parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL):
            raise Invalid(f"{name}: arguments are stored by name, so `{parameter}` cannot be a parameter")
    return parameters


def check_takes(name: str, own: list[Parameter], of_stub: list[Parameter]) -> None:
    """Refuses a handler whose parameters are not its stub's. A type checker compares their annotations."""

    def outline(parameters: list[Parameter]) -> str:
        # A stub's default is only for show, since an argument that is left out gets the handler's.
        names = (
            "**…" if each.kind is each.VAR_KEYWORD else each.name + "=…" * (each.default is not each.empty)
            for each in parameters
        )
        return ", ".join(sorted(names))

    if outline(own) != outline(of_stub):
        raise Invalid(f"{name}: its stub takes ({outline(of_stub)}), but its handler ({outline(own)})")


def _takes_context(parameter: Parameter, scope: Scope) -> bool:
    """By its annotation, and where that says nothing, by its name."""
    has_the_name = bool(_NAME_OF_A_CONTEXT.fullmatch(parameter.name))
    try:
        # The module is still being imported, so what it imports only for type checkers may import it in turn.
        kind = scope.evaluate(parameter.annotation, may_import=False)
    except Misfit:
        return has_the_name or "Context" in str(parameter.annotation)
    if kind in (Parameter.empty, Any, object):
        return has_the_name
    classes = [each for each in (kind, *get_args(kind)) if isinstance(each, type)]
    if not classes:
        return has_the_name and not get_origin(kind)
    return any(
        issubclass(each, Context) or (has_the_name and getattr(each, "_is_protocol", False))
        for each in classes
    )
