"""A client that is given more requests at once than it may have in flight."""

import asyncio
import tracemalloc

import pytest

from jobyard import Invalid, Unavailable, limits
from tests.support import shop
from tests.support.proxy import Proxy
from tests.support.waiting import until


class CountingProxy(Proxy):
    """It counts what clients send, and passes nothing on until it is opened."""

    def __init__(self, targets):
        super().__init__(targets)
        self.sent, self.opened = 0, asyncio.Event()

    async def _carry(self, link, reader, writer):
        if writer.get_extra_info("sockname")[1] == self.port:
            await super()._carry(link, reader, writer)
            return
        held = asyncio.Queue()

        async def count():
            while data := await reader.read(1 << 20):
                self.sent += len(data)
                held.put_nowait(data)
            writer.close()

        async def pass_on():
            while True:
                data = await held.get()
                await self.opened.wait()
                writer.write(data)

        async with asyncio.TaskGroup() as tasks:
            passing = tasks.create_task(pass_on())
            await count()
            passing.cancel()


@pytest.mark.parametrize("route", ["nats", "http"])
async def test_many_large_enqueues_at_once_go_out_a_few_at_a_time_and_arrive_as_they_were(
    yard, monkeypatch, route
):
    address, port = yard.nats.url.rsplit(":", 1) if route == "nats" else ("http://127.0.0.1", yard.port)
    proxy = await yard.enter_async_context(CountingProxy(lambda: [int(port)]))
    monkeypatch.delenv("JOBYARD_NATS_URL")
    monkeypatch.setenv("JOBYARD_NATS_URL" if route == "nats" else "JOBYARD_URL", f"{address}:{proxy.port}")
    proxy.opened.set()
    await shop.echo.enqueue()
    proxy.opened.clear()
    large, changing = "x" * 200_000, ["as it was"]
    calls = asyncio.gather(*(shop.echo.enqueue(large) for _ in range(100)), shop.echo.enqueue(changing))
    await until(lambda: proxy.sent > 4 * limits.MIB)
    changing.clear()
    await yard.get("/overview")
    in_flight = proxy.sent
    proxy.opened.set()
    ids = [job.id for job in await calls]
    assert in_flight < 10 * limits.MIB
    assert (len(set(ids)), (await yard.job(ids[-1]))["args"]) == (101, {"value": ["as it was"]})
    assert route == "http" or ids == sorted(ids)


async def test_waiting_enqueues_hold_no_copies_of_a_large_list_and_refuse_one_that_has_changed(yard):
    await shop.echo.enqueue()
    large, changing = ["x" * 200_000], ["y" * 10_000]
    tracemalloc.start()
    calls = [asyncio.create_task(shop.echo.enqueue(each)) for each in (*[large] * 200, changing)]
    await asyncio.sleep(0)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    changing.clear()
    for call in calls[:-1]:
        call.cancel()
    with pytest.raises(Invalid, match="changed before the enqueue had returned"):
        await calls[-1]
    assert held < 25 * limits.MIB


@pytest.mark.parametrize("is_down", [False, True], ids=["slow", "down"])
async def test_a_wait_for_the_window_runs_out_only_while_nothing_is_answered(monkeypatch, is_down):
    from jobyard.client import window

    now = 0.0
    monkeypatch.setattr(window, "time", type("Clock", (), {"monotonic": lambda: now}))
    one_at_a_time, sent = window.Window(most_requests=1), []

    async def request(number):
        nonlocal now
        async with one_at_a_time.place():
            sent.append(number)
            await asyncio.sleep(0)
            now += 30 if is_down else 20
            if is_down:
                raise Unavailable("none is running")

    errors = await asyncio.gather(*map(request, range(5)), return_exceptions=True)
    if is_down:
        assert (sent, now) == ([0], 30)
        assert {repr(error) for error in errors[1:]} == {
            "Unavailable('none is running (this request was not sent)')"
        }
    else:
        assert (sent, errors) == ([0, 1, 2, 3, 4], [None] * 5)
