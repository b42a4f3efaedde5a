"""`/healthz`, `/readyz` and `/metrics`."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http_exceptions import BadHttpMessage
from prometheus_client import CONTENT_TYPE_LATEST

from jobyard.errors import JobyardError
from jobyard_server.telemetry.metrics import Reading
from jobyard_server.telemetry.prometheus import as_text

Unready = Callable[[], str | None]
"""Says what a service is waiting for, or None when it is ready."""


def health_routes(unready: Unready) -> list[web.RouteDef]:
    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        missing = unready()
        return (
            web.Response(status=503, text=f"waiting for {missing}\n")
            if missing
            else web.Response(text="ok\n")
        )

    return [web.get("/healthz", alive), web.get("/readyz", ready)]


def probe_app(unready: Unready, read: Callable[[], Awaitable[list[Reading]]]) -> web.Application:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=as_text(await read()), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([*health_routes(unready), web.get("/metrics", metrics)])
    return app


def _is_own_fault(record: logging.LogRecord) -> bool:
    """aiohttp answers a request that it cannot read with 400, and also logs it as an error."""
    return not (record.exc_info and isinstance(record.exc_info[1], BadHttpMessage))


@asynccontextmanager
async def serving(app: web.Application, host: str, port: int) -> AsyncIterator[web.AppRunner]:
    logging.getLogger("aiohttp.server").addFilter(_is_own_fault)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise JobyardError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        yield runner
    finally:
        await runner.cleanup()
