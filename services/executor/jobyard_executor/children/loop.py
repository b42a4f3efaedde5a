"""A child's event loop, for the coroutines that hooks and wrapped handlers give it."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any


class ChildLoop:
    """One for the process, so that what an async `on_process_start` opens can be used by its jobs."""

    def __init__(self) -> None:
        # The loop is made at first use, and never becomes the main thread's default.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._task: asyncio.Task[Any] | None = None

    def set_up(self, work: Coroutine[Any, Any, Any]) -> Any:
        """The tasks that it starts go on whenever the loop runs."""
        return self._runner.run(work)

    def run(self, work: Coroutine[Any, Any, Any]) -> Any:
        """The tasks that it leaves behind are cancelled, or they would wake up in another job."""
        return self._runner.run(self._run(work), context=contextvars.copy_context())

    async def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        self._task, before = asyncio.current_task(), asyncio.all_tasks()
        try:
            return await work
        finally:
            self._task, left = None, asyncio.all_tasks() - before
            for task in left:
                task.cancel()
            if left:
                await asyncio.wait(left, timeout=1)

    def cancel(self) -> bool:
        """For a signal handler. Returns whether there was a coroutine to cancel."""
        if task := self._task:
            task.get_loop().call_soon_threadsafe(task.cancel)
        return task is not None
