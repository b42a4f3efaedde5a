"""Lets the HTTP server answer every request that has reached it before it stops."""

import asyncio
import time

from aiohttp import web
from aiohttp.typedefs import Handler

_MOST_SECONDS = 20
# For a request that is on its way over an open connection.
_QUIET_SECONDS = 0.5


class Draining:
    """aiohttp's own shutdown stops reading at once, which strands a request whose body is still arriving."""

    def __init__(self, app: web.Application) -> None:
        self._begun = False
        self._unanswered: set[int] = set()
        app.middlewares.insert(0, self._follow)
        # A stream has been answered once it begins, and need never end.
        app.on_response_prepare.append(self._answered)

    async def drain(self, runner: web.AppRunner) -> None:
        self._begun = True
        for site in runner.sites:
            await site.stop()
        give_up = time.monotonic() + _MOST_SECONDS
        await asyncio.sleep(_QUIET_SECONDS)
        while self._unanswered and time.monotonic() < give_up:
            await asyncio.sleep(0.02)

    @web.middleware
    async def _follow(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._unanswered.add(id(request))
        try:
            response = await handler(request)
        finally:
            self._unanswered.discard(id(request))
        if self._begun:
            response.force_close()
        return response

    async def _answered(self, request: web.Request, _: web.StreamResponse) -> None:
        self._unanswered.discard(id(request))
