"""For threads that do a future's work outside one of Python's pools."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def settle(future: Future[T], call: Callable[[], T]) -> None:
    """Gives the future what the call returns or raises. A cancelled one's call is not made."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
