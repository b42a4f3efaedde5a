"""Work that repeats for as long as a service runs, whatever goes wrong in it."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from jobyard.errors import Unavailable
from jobyard.loops import is_being_cancelled, wait_for
from jobyard_server.telemetry.metrics import Counter

log = logging.getLogger(__name__)

_FAULTS = Counter("jobyard.faults", "{fault}", "Unexpected errors, each of which is in the log")
_FAULTS.add((), 0)


def log_fault(doing: str, error: BaseException) -> None:
    """Logs where an unexpected error arose. Its text stays out, because it may quote a job's arguments."""
    _FAULTS.add(())
    facts = [getattr(error, name, None) for name in ("sqlstate", "constraint_name", "column_name")]
    kind = " ".join([type(error).__name__, *filter(None, facts)])
    log.error("%s failed: %s\n%s", doing, kind, "".join(traceback.format_tb(error.__traceback__)).rstrip())


def log_without_text(_: object, context: dict[str, Any]) -> None:
    """asyncio's own report quotes the exception and the task, and so perhaps a job's arguments."""
    if error := context.get("exception"):
        log_fault("a task or callback that nobody awaited", error)
    else:
        log.warning("asyncio: %s", context["message"])


async def repeat(
    doing: str, step: Callable[[], Awaitable[object]], seconds: float, wake: asyncio.Event | None = None
) -> None:
    """Runs the step every so many seconds, and whenever `wake` is set."""
    wake = wake or asyncio.Event()
    while not is_being_cancelled():
        wake.clear()
        try:
            await step()
        except Unavailable:
            await asyncio.sleep(0.2)
            continue
        except Exception as error:
            log_fault(doing, error)
            await asyncio.sleep(1)
        if not is_being_cancelled():
            await wait_for(wake, seconds)
