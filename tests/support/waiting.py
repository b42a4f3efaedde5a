"""Waiting for a condition, so that no test guesses a time."""

import asyncio
import inspect
import time


async def until(check, timeout=30):
    """Calls `check`, plain or async, until its value is true, and returns that value."""
    began = time.monotonic()
    while True:
        value = check()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        waited = time.monotonic() - began
        assert waited < timeout, f"still {value!r} after {timeout} s"
        # A check can cost 10 ms of CPU, so a long wait makes fewer.
        await asyncio.sleep(min(max(waited / 20, 0.02), 0.1))


def until_sync(check, timeout=30):
    give_up = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < give_up, f"still {value!r} after {timeout} s"
        time.sleep(0.02)
    return value
