"""Ties the subprocesses that a coroutine or its threads start to its attempt, so that they stop with it."""

import subprocess
from contextlib import suppress
from functools import wraps
from typing import Any

import psutil
import uvloop

from jobyard_executor.handlers.host import calling_attempt


class Loop(uvloop.Loop):
    """uvloop starts its subprocesses without `Popen`."""

    async def subprocess_exec(self, *args: Any, **kwargs: Any) -> Any:
        return _noted(await super().subprocess_exec(*args, **kwargs))

    async def subprocess_shell(self, *args: Any, **kwargs: Any) -> Any:
        return _noted(await super().subprocess_shell(*args, **kwargs))


def _noted(transport_and_protocol: tuple[Any, Any]) -> tuple[Any, Any]:
    _note(transport_and_protocol[0].get_pid())
    return transport_and_protocol


def follow_subprocesses() -> None:
    """`multiprocessing` does not use `Popen`. That is as well, since a pool's workers serve many jobs."""
    start = subprocess.Popen.__init__

    @wraps(start)
    def start_for_attempt(process: "subprocess.Popen[Any]", *args: Any, **kwargs: Any) -> None:
        start(process, *args, **kwargs)
        _note(process.pid)

    subprocess.Popen.__init__ = start_for_attempt  # type: ignore[method-assign,assignment]


def _note(pid: int) -> None:
    if attempt := calling_attempt():
        attempt.subprocesses = started = attempt.subprocesses or set()
        with suppress(psutil.Error):
            started.add(psutil.Process(pid))
        started.difference_update([each for each in started.copy() if not each.is_running()])
