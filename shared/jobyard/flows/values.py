"""How the names and values of steps and signals become JSON."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, get_args, get_origin

from msgspec import Raw

from jobyard.conversion import Codecs, Conversion
from jobyard.conversion.scope import Scope, signature_of
from jobyard.errors import Invalid
from jobyard.messages.codec import convert
from jobyard.values import encode_json, too_deep

_MOST_KEPT = 1_000
_kept: dict[Hashable, tuple[Conversion, Codecs]] = {}


def check_text(field: str, text: object, kind: Any) -> None:
    """A name that a scheduler could not read would spoil the whole offer that carries it."""
    try:
        convert(text, kind).encode()
    except UnicodeEncodeError:
        raise Invalid(f"{field}: it is not valid Unicode") from None
    except Invalid as error:
        raise Invalid(f"{field}: {error}") from None


def conversion_of(
    annotation: object, what: str, codecs: Codecs, written_in: Callable[..., Any] | None = None
) -> Conversion:
    """Cached, because a conversion is slow to make, and a flow needs the same ones at every replay."""
    key = annotation, what, id(codecs), id(Scope.of_function(written_in).module) if written_in else None
    try:
        return _kept[key][0]
    except (KeyError, TypeError):
        conversion = Conversion.of(annotation, what, codecs, written_in)
    if len(_kept) >= _MOST_KEPT:
        _kept.clear()
    with suppress(TypeError):
        # The codecs are kept with it, so that no others get their id.
        _kept[key] = conversion, codecs
    return conversion


def conversion_of_result(function: Callable[..., Any], codecs: Codecs) -> Conversion:
    while isinstance(function, partial):
        function = function.func
    if isinstance(function, type):
        return conversion_of(function, "its result", codecs)
    annotation: Any = inspect.Signature.empty
    # Some functions that are written in C have no signature.
    with suppress(ValueError):
        annotation = signature_of(function).return_annotation
    if get_origin(annotation) in (Awaitable, Coroutine):
        annotation = get_args(annotation)[-1]
    return conversion_of(
        Any if annotation is inspect.Signature.empty else annotation, "its result", codecs, function
    )


def encode_signal(value: object, codecs: Codecs) -> bytes:
    """The sender does not know which type the flow expects, so each part is encoded by its own class."""

    def written(part: object) -> object:
        with suppress(Invalid):
            return Raw(conversion_of(type(part), "value", codecs).encode(part))
        if type(part) is dict and all(type(key) is str for key in part):
            return {key: written(each) for key, each in part.items()}
        if isinstance(part, list | tuple | set | frozenset):
            return [written(each) for each in part]
        return Raw(conversion_of(type(part), "value", codecs).encode(part))

    try:
        return encode_json(written(value), "value")
    except RecursionError:
        raise too_deep("value") from None
