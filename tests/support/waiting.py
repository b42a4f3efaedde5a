"""Waiting for a condition, so that no test guesses a time."""

import asyncio
import inspect
import time


async def until(check, timeout=30):
    """Calls `check`, plain or async, until its value is true, and returns that value."""
    give_up = time.monotonic() + timeout
    while True:
        value = check()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < give_up, f"still {value!r} after {timeout} s"
        await asyncio.sleep(0.02)


def until_sync(check, timeout=30):
    give_up = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < give_up, f"still {value!r} after {timeout} s"
        time.sleep(0.02)
    return value
