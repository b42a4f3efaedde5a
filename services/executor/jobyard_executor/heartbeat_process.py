"""The process that sends a server's heartbeats.

A thread would fall silent while a handler holds the interpreter's lock. This process does so only while
the executor is stopped, and when the executor ends, it says so at once.
"""

import asyncio
import logging
import os
import signal
import sys
from contextlib import suppress

import msgspec
import psutil

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.loops import wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import Server
from jobyard_server.runtime import environment


class Update(msgspec.Struct):
    """A line from the executor."""

    seconds: float = 0.2
    cpu_load: float = 0
    draining: bool = False


async def _beat(app: str, server: Server, executor: psutil.Process) -> None:
    update, ended = Update(), asyncio.Event()
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), sys.stdin
    )

    async def follow() -> None:
        nonlocal update
        async for line in reader:
            update = decode(line, Update)
            server.cpu_load, server.draining = update.cpu_load, update.draining
        ended.set()

    async with (
        Bus(environment.nats_url(), f"jobyard heartbeats of {server.name}") as bus,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(follow())
        while not ended.is_set():
            with suppress(psutil.Error):
                if executor.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
                    await bus.publish(subjects.heartbeats(app), encode(server))
            await wait_for(ended, update.seconds)
        server.exited = True
        with suppress(*LINK_ERRORS):
            async with asyncio.timeout(1):
                client = await bus.client()
                await client.publish(subjects.heartbeats(app), encode(server))
                await client.flush()


def main() -> None:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.SIG_IGN)
    # The executor logs the same outages.
    logging.disable()
    # The executor takes no job before it has read this.
    os.write(sys.stdout.fileno(), b"\n")
    asyncio.run(_beat(sys.argv[1], decode(sys.argv[2], Server), psutil.Process(os.getppid())))
