"""The background loop in a program that gevent has patched. Only such a program imports this module.

gevent turns threads into greenlets of the caller's own thread. All code there would then see a running
event loop, and Django would refuse every query. So the loop gets a real thread. gevent's locks are not
reliable between real threads, so a result comes back without one.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import gevent  # type: ignore[import-untyped]
from gevent.event import Event  # type: ignore[import-untyped]
from gevent.monkey import get_original  # type: ignore[import-untyped]

T = TypeVar("T")


def start_loop(make: Callable[[], asyncio.AbstractEventLoop]) -> asyncio.AbstractEventLoop:
    made = get_original("queue", "SimpleQueue")()

    def run() -> None:
        # Made here, because gevent ties a socket to the thread that opens it.
        made.put(loop := make())
        loop.run_forever()

    get_original("_thread", "start_new_thread")(run, ())
    loop: asyncio.AbstractEventLoop = made.get()
    return loop


def run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Other greenlets run meanwhile."""
    hub, ended = gevent.get_hub(), Event()
    tasks: list[asyncio.Task[T]] = []

    def begin() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(lambda _: hub.loop.run_callback_threadsafe(ended.set))

    loop.call_soon_threadsafe(begin)
    try:
        # With no timer, gevent would conclude that nothing can ever wake this greenlet.
        while not ended.wait(3600):
            pass
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        raise
    return tasks[0].result()
