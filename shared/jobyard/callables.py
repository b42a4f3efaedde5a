"""Checks of handlers, hooks and steps, which may be plain, async or wrapped functions."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from jobyard.conversion.scope import signature_of
from jobyard.errors import Invalid


def is_async(function: Callable[..., Any]) -> bool:
    """A plain wrapper around an `async def` is not: it may run an event loop of its own."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(_called(function))


async def awaited(value: Any) -> Any:
    """Awaits until the value is not awaitable, since a wrapper may return a coroutine without awaiting it."""
    while inspect.isawaitable(value):
        value = await value
    return value


def check_not_generator(what: str, function: Callable[..., Any], remedy: str) -> None:
    called = _called(function)
    if inspect.isgeneratorfunction(called) or inspect.isasyncgenfunction(called):
        raise Invalid(f"{what} is a generator, so calling it would not run it: {remedy}")


def check_hook(name: str, hook: Callable[..., Any] | None, *parameters: str) -> None:
    """For one that is called with these parameters, and perhaps awaited."""
    if hook is not None:
        _check_callable(name, hook)
        check_not_generator(name, hook, "take out its `yield`")
        try:
            signature_of(hook, follow_wrapped=False).bind(*parameters)
        except TypeError as error:
            raise Invalid(f"{name} is called as {name}({', '.join(parameters)}), but: {error}") from None
        except ValueError:
            # Some functions that are written in C have no signature.
            pass


def check_gives_context_manager(name: str, function: Callable[..., Any]) -> None:
    _check_callable(name, function)
    remedy = "let it `yield` once, and decorate it with @contextmanager or @asynccontextmanager"
    check_not_generator(name, function, remedy)
    if is_async(function):
        raise Invalid(f"{name} must give a context manager, and gives a coroutine: {remedy}")


def _check_callable(name: str, function: object) -> None:
    if not callable(function):
        raise Invalid(
            f"{name} must be a function, not a {type(function).__name__}: give it without calling it"
        )


def _called(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__
