"""A TCP proxy on loopback, whose connections can be cut or made to go silent."""

import asyncio
from contextlib import contextmanager, suppress
from itertools import count

from tests.support.processes import free_port


class Proxy:
    """Like a load balancer, it takes in turn those of the ports from `targets()` that accept."""

    def __init__(self, targets, tls=None):
        self.port, self._tls = free_port(), tls
        self._targets, self._turns = targets, count()
        self._links, self._silent = {}, set()
        self._passable = asyncio.Event()
        self._passable.set()
        self._refusing = False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port, ssl=self._tls)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._links, return_exceptions=True)

    def cut(self):
        for link in self._links:
            link.cancel()

    @contextmanager
    def refusing(self):
        self.cut()
        self._refusing = True
        try:
            yield
        finally:
            self._refusing = False

    @contextmanager
    def silence(self):
        """Open connections never carry anything again, not even their end. New ones wait for the block's."""
        self._silent.update(self._links)
        self._passable.clear()
        try:
            yield
        finally:
            self._passable.set()

    async def _serve(self, reader, writer):
        link = asyncio.current_task()
        writers = self._links[link] = [writer]
        try:
            with suppress(OSError, asyncio.CancelledError):
                await self._passable.wait()
                far_reader, far_writer = await self._connect()
                writers.append(far_writer)
                await asyncio.gather(
                    self._carry(link, reader, far_writer), self._carry(link, far_reader, writer)
                )
        finally:
            for each in writers:
                each.close()
            del self._links[link]
            self._silent.discard(link)

    async def _connect(self):
        ports = [] if self._refusing else self._targets()
        first = next(self._turns)
        for step in range(len(ports)):
            with suppress(OSError):
                return await asyncio.open_connection("127.0.0.1", ports[(first + step) % len(ports)])
        raise ConnectionRefusedError

    async def _carry(self, link, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if link not in self._silent and not writer.is_closing():
                    writer.write(data)
                    await writer.drain()
        if link not in self._silent:
            writer.close()
