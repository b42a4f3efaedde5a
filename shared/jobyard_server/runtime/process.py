"""A service as a process: its log, its probes, its telemetry, and its end on SIGTERM."""

import asyncio
import gc
import logging
import signal
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import NamedTuple, Protocol

from jobyard_server.runtime.loops import log_without_text
from jobyard_server.telemetry import logs
from jobyard_server.telemetry.exporting import export_metrics, export_traces, flush
from jobyard_server.telemetry.metrics import Gauge, Reading, recorded

_READY = Gauge("jobyard.service.ready", "{service}", "1 while /readyz says so, and else 0", "component")


class Service(Protocol):
    name: str

    async def run(self) -> None:
        """Works until it is cancelled."""

    def unready(self) -> str | None:
        """What it is waiting for, or None."""

    async def drain(self) -> None:
        """Finishes what it has accepted, before `run` is cancelled."""
        return

    async def gauges(self) -> list[Reading]:
        return []


class ProbeAddress(NamedTuple):
    host: str
    port: int | None


def start_logging(name: str) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(logs.formatter(name))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    return handler


def collect_garbage_less_often(threshold: int) -> None:
    """A batch makes thousands of short-lived objects, which the default threshold would scan many times."""
    gc.freeze()
    gc.set_threshold(threshold)


async def readings_of(service: Service) -> list[Reading]:
    return [*await service.gauges(), _READY.at({(service.name,): int(not service.unready())}), *recorded()]


def start_telemetry(service: Service, probes: ProbeAddress) -> None:
    loop = asyncio.get_running_loop()

    def read_in_thread() -> list[Reading]:
        """The gauges are left out once the loop has ended, and while a handler blocks it."""
        if loop.is_running():
            with suppress(TimeoutError, CancelledError):
                return asyncio.run_coroutine_threadsafe(readings_of(service), loop).result(9)
        return recorded()

    export_traces(service.name)
    export_metrics(service.name, read_in_thread, has_probe_port=probes.port is not None)


async def start_probes(stack: AsyncExitStack, service: Service, address: ProbeAddress) -> None:
    if address.port is not None:
        # aiohttp costs a process 15 MB, so only those with a port load it.
        from jobyard_server.runtime.probes import probe_app, serving

        await stack.enter_async_context(
            serving(probe_app(service.unready, partial(readings_of, service)), address.host, address.port)
        )


async def _serve(service: Service, probes: ProbeAddress) -> None:
    """The first signal lets the service drain, and a second does not wait for that."""
    draining: asyncio.Task[None] | None = None

    def stop() -> None:
        nonlocal draining
        if draining:
            draining.cancel()
        else:
            draining = asyncio.create_task(service.drain())
            draining.add_done_callback(lambda _: work.cancel())

    asyncio.get_running_loop().set_exception_handler(log_without_text)
    async with AsyncExitStack() as stack:
        start_telemetry(service, probes)
        await start_probes(stack, service, probes)
        work = asyncio.create_task(service.run())
        for signum in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signum, stop)
        await asyncio.wait([work])
        if not work.cancelled():
            work.result()


def run_service(service: Service, probes: ProbeAddress) -> None:
    # Windows has no uvloop, and the commands that work there import this module.
    import uvloop

    start_logging(service.name)
    collect_garbage_less_often(100_000)
    uvloop.run(_serve(service, probes))
    flush(2)
