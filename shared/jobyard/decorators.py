"""What an app's decorators do to a handler's type, for type checkers."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from jobyard.context import Context
from jobyard.job_type import JobType

P = ParamSpec("P")
R = TypeVar("R")


class Decorator(Protocol):
    @overload
    def __call__(
        self, handler: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]], /
    ) -> JobType[P, R]: ...
    @overload
    def __call__(self, handler: Callable[Concatenate[Context, P], R], /) -> JobType[P, R]: ...


class Implementer(Protocol[P, R]):
    """Takes only a handler with the stub's parameters and result."""

    def __call__(
        self, handler: Callable[Concatenate[Context, P], R | Coroutine[Any, Any, R]], /
    ) -> JobType[P, R]: ...
