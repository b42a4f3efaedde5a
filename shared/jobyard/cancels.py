"""Keeps a library from swallowing a task's cancellation, and with it a timeout."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def heeding_cancels() -> Iterator[None]:
    """Raises `CancelledError` if the task was cancelled during the block, however the block ends.

    nats-py drops a cancellation that comes while it flushes. On Python 3.11, `asyncio.wait_for` drops one
    that comes together with the result.
    """
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    except Exception:
        if task.cancelling() <= before:
            raise
    if task.cancelling() > before:
        raise asyncio.CancelledError
