"""When a durable call is given too few or too many arguments, its error shows an example."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def written_like(arguments: str) -> Callable[[F], F]:
    def decorate(method: F) -> F:
        signature, call = inspect.signature(method), f"ctx.{method.__name__}"

        def checked(ctx: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                signature.bind(ctx, *args, **kwargs)
            except TypeError as error:
                ctx._host.replay().fail(f"{call}: {error}. Write it like {call}({arguments})")
            return method(ctx, *args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await checked(*args, **kwargs)

        return cast(F, wraps(method)(awaited if inspect.iscoroutinefunction(method) else checked))

    return decorate
