"""`python -m tests.benchmarks.delay_line PORT SERVER_PORT SECONDS`: a proxy that lengthens round trips.

It holds what clients send for the whole time, and passes answers on at once. Every path through the server
is then as long as with half of that time each way, and the proxy wakes less often.
"""

import asyncio
import selectors
import sys
from collections import deque

from jobyard_cli.dev.ports import LOOPBACK


class _Answers(asyncio.Protocol):
    def __init__(self, client: asyncio.Transport) -> None:
        self._client = client

    def data_received(self, data: bytes) -> None:
        self._client.write(data)

    def connection_lost(self, _: Exception | None) -> None:
        self._client.close()


class _Requests(asyncio.Protocol):
    def __init__(self, server_port: int, seconds: float) -> None:
        self._server_port, self._seconds = server_port, seconds
        self._loop = asyncio.get_running_loop()
        self._held: deque[bytes] = deque()

    def connection_made(self, client: asyncio.Transport) -> None:
        client.pause_reading()
        self._connecting = self._loop.create_task(self._connect(client))

    async def _connect(self, client: asyncio.Transport) -> None:
        self._server, _ = await self._loop.create_connection(
            lambda: _Answers(client), LOOPBACK, self._server_port
        )
        client.resume_reading()

    def data_received(self, data: bytes) -> None:
        # Timers that are due together run in any order, so the order is kept here.
        self._held.append(data)
        self._loop.call_later(self._seconds, self._pass_on)

    def connection_lost(self, _: Exception | None) -> None:
        self.data_received(b"")

    def _pass_on(self) -> None:
        if data := self._held.popleft():
            self._server.write(data)
        else:
            self._server.close()


async def serve(port: int, server_port: int, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Requests(server_port, seconds), LOOPBACK, port)
    await server.serve_forever()


if __name__ == "__main__":
    # select() waits for microseconds, where epoll and uvloop round to whole milliseconds.
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
        runner.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
