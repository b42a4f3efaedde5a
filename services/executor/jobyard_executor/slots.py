"""A server's slots, given out strictly in the order asked for."""

import asyncio
from collections import deque

Ticket = asyncio.Future[None]


class Slots:
    def __init__(self, total: int) -> None:
        self._unused = total
        self._queue: deque[tuple[int, Ticket]] = deque()
        self.free = total
        """Negative while attempts wait for slots."""

    def request(self, count: int) -> Ticket | None:
        """Returns None if they are granted at once, and else what to await."""
        self.free -= count
        if not count or (not self._queue and count <= self._unused):
            self._unused -= count
            return None
        self._queue.append((count, asyncio.get_running_loop().create_future()))
        return self._queue[-1][1]

    def release(self, count: int, ticket: Ticket | None) -> None:
        """Gives back what was granted, or withdraws the request."""
        self.free += count
        if ticket and not ticket.done():
            self._queue.remove((count, ticket))
            ticket.set_result(None)
        else:
            self._unused += count
        while self._queue and self._queue[0][0] <= self._unused:
            granted, waiting = self._queue.popleft()
            self._unused -= granted
            waiting.set_result(None)
