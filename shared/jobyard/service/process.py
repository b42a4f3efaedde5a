"""A service as a process: its log, its probes, and its end on SIGTERM."""

import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack
from typing import NamedTuple, Protocol

import uvloop


class Service(Protocol):
    name: str

    async def run(self) -> None:
        """Works until it is cancelled."""

    def unready(self) -> str | None:
        """What it is waiting for, or None."""

    async def drain(self) -> None:
        """Finishes what it has accepted, before `run` is cancelled."""
        return

    async def metrics(self) -> bytes:
        """Its own, in Prometheus's text format."""
        return b""


class ProbeAddress(NamedTuple):
    host: str
    port: int | None


def start_logging(name: str) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"%(asctime)s %(levelname)s {name}: %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    return handler


def collect_garbage_less_often(threshold: int) -> None:
    """A batch makes thousands of short-lived objects, which the default threshold would scan many times."""
    gc.freeze()
    gc.set_threshold(threshold)


async def start_probes(stack: AsyncExitStack, service: Service, address: ProbeAddress) -> None:
    if address.port is not None:
        # aiohttp costs a process 15 MB, so only those with a port load it.
        from jobyard.service.probes import probe_app, serving

        await stack.enter_async_context(
            serving(probe_app(service.unready, service.metrics), address.host, address.port)
        )


def run_service(service: Service, probes: ProbeAddress) -> None:
    async def main() -> None:
        async with AsyncExitStack() as stack:
            await start_probes(stack, service, probes)
            work = asyncio.create_task(service.run())
            draining: list[asyncio.Task[None]] = []

            def stop() -> None:
                """A second signal does not wait."""
                if draining:
                    draining[0].cancel()
                else:
                    draining.append(asyncio.create_task(service.drain()))
                    draining[0].add_done_callback(lambda _: work.cancel())

            for signum in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(signum, stop)
            await asyncio.wait([work])
            if not work.cancelled():
                work.result()

    start_logging(service.name)
    collect_garbage_less_often(100_000)
    uvloop.run(main())
