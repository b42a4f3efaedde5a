"""Keeps open pages up to date, at a cost that grows with neither the jobs nor the readers.

All who have the same page open, and may see the same, share one feed. A feed renders the page again and
again, and the feeds divide a fixed share of one core: a costly page comes less often.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from aiohttp import web

from jobyard.errors import Refused, Unauthorized
from jobyard.loops import wait_for
from jobyard.messages.codec import encode
from jobyard_overview.calls import Call
from jobyard_overview.streams import CHECK_SECONDS, Stream, streaming
from jobyard_server.runtime.loops import log_fault

Render = Callable[[], Awaitable[str]]

_SHARE_OF_A_CORE = 0.03
_SHORTEST_GAP_SECONDS = 1


@dataclass
class Feed:
    """`event` is its latest render, which began at `rendered_at`. No older one is kept for anybody."""

    readers: set[asyncio.Event] = field(default_factory=set)
    event: bytes = b""
    rendered_at: float = 0
    gap_seconds: float = _SHORTEST_GAP_SECONDS


class Feeds:
    def __init__(self) -> None:
        self._feeds: dict[str, Feed] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._one_at_a_time = asyncio.Lock()

    async def stream(self, call: Call, audience: str, render: Render) -> web.StreamResponse:
        # A comment would do for proxies, but the page's script cannot see one.
        async with streaming(call, heartbeat=_event("heartbeat")) as stream:
            if audience not in self._feeds:
                self._feeds[audience] = Feed()
                task = asyncio.create_task(self._render_while_read(audience, render))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            feed, news = self._feeds[audience], asyncio.Event()
            feed.readers.add(news)
            try:
                await _relay(feed, news, stream)
            except Refused as refusal:
                await stream.send(
                    _event("signed-out" if isinstance(refusal, Unauthorized) else "stale", refusal)
                )
            finally:
                feed.readers.remove(news)
        return stream.response

    async def close(self, _: web.Application) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _render_while_read(self, audience: str, render: Render) -> None:
        feed, costs, began = self._feeds[audience], deque[float](maxlen=3), time.monotonic()
        while feed.readers:
            # Waiting for a connection or the CPU only ever adds time, so the least of a few is the cost.
            cost = min(costs) if len(costs) > 1 else 0
            feed.gap_seconds = max(cost * len(self._feeds) / _SHARE_OF_A_CORE, _SHORTEST_GAP_SECONDS)
            if (left := began + feed.gap_seconds - time.monotonic()) > 0:
                await asyncio.sleep(min(left, _SHORTEST_GAP_SECONDS))
                continue
            # Renders side by side would count each other's time, and take the API's connections.
            async with self._one_at_a_time:
                began = time.monotonic()
                try:
                    feed.event = _event("content", await render())
                    costs.append(time.monotonic() - began)
                except Refused as refusal:
                    feed.event = _event("stale", refusal)
                except Exception as error:
                    log_fault("rendering a live page", error)
                    feed.event = _event("stale", "it met a fault in Jobyard: see the overview-api's log")
            feed.rendered_at = began
            for news in feed.readers:
                news.set()
        del self._feeds[audience]


def signed_out() -> web.Response:
    """For a page whose session ended before its stream began."""
    return web.Response(body=_event("signed-out"), content_type="text/event-stream")


async def _relay(feed: Feed, news: asyncio.Event, stream: Stream) -> None:
    sent, told_gap, joined_at = b"", 0, time.monotonic()
    while await stream.is_open():
        news.clear()
        if (gap := round(feed.gap_seconds)) != told_gap:
            await stream.send(_event("pace", told_gap := gap))
        # The reader has just loaded the page, and an earlier render would take it back in time.
        if feed.rendered_at >= joined_at and feed.event != sent:
            await stream.send(sent := feed.event)
        await wait_for(news, CHECK_SECONDS)


def _event(name: str, text: object = "") -> bytes:
    """As a JSON string, so that no line break in a user's text can end the event."""
    return b"event: %b\ndata: %b\n\n" % (name.encode(), encode(str(text)))
