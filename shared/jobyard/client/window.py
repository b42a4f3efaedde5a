"""Bounds what a client has in flight. Callers beyond that wait their turn, first come, first served."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from jobyard import limits
from jobyard.errors import Refused, Unauthorized, Unavailable

_BYTES = 4 * limits.MIB
# The same time for which an unanswered request is repeated.
_PATIENCE_SECONDS = 30


class Window:
    """For one event loop. A wait counts toward a caller's patience only while no request gets an answer."""

    def __init__(self, most_requests: int) -> None:
        self._least_bytes = _BYTES // most_requests
        self._bytes = 0
        self._line = asyncio.Lock()
        self._has_room = asyncio.Event()
        self._answered_at = 0.0
        self._trouble: Refused | None = None
        """Why the latest request failed, if the next is likely to fail in the same way."""

    @property
    def is_full(self) -> bool:
        return self._bytes >= _BYTES

    @asynccontextmanager
    async def place(self, size: int = 0) -> AsyncIterator[Callable[[int], None]]:
        """Gives a function that sets the size, for a request that is built only once it has its place."""
        patience, trouble, taken = await self._wait(), self._trouble, 0

        def resize(size: int) -> None:
            nonlocal taken
            self._bytes -= taken
            taken = max(size, self._least_bytes)
            self._bytes += taken

        resize(size)
        try:
            async with asyncio.timeout(patience):
                yield resize
        except TimeoutError:
            raise Unavailable(str(trouble)) from None
        except (Unavailable, Unauthorized) as error:
            # A copy, because the traceback would keep the request in memory.
            self._trouble = type(error)(str(error))
            raise
        except Refused:
            self._answered_at, self._trouble = time.monotonic(), None
            raise
        else:
            self._answered_at, self._trouble = time.monotonic(), None
        finally:
            self._bytes -= taken
            self._has_room.set()

    async def _wait(self) -> float | None:
        """Returns the seconds that are left, if an outage has used up some of the caller's patience.

        The wait needs no timer, because the requests ahead began earlier, and so give up earlier.
        """
        arrived = time.monotonic()
        async with self._line:
            while self.is_full:
                self._has_room.clear()
                await self._has_room.wait()
        used = time.monotonic() - max(arrived, self._answered_at)
        if not self._trouble or used < 1:
            return None
        if used >= _PATIENCE_SECONDS:
            raise type(self._trouble)(f"{self._trouble} (this request was not sent)")
        return _PATIENCE_SECONDS - used
