"""What the clients do with a connection that has become useless."""

import asyncio
from contextlib import AsyncExitStack

import pytest
import uvloop
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.client.http import Api
from jobyard.errors import Unauthorized
from jobyard_cli.dev.nats import LocalNats
from tests.support.nats_servers import ConfiguredNats
from tests.support.proxy import Proxy
from tests.support.waiting import until


async def test_a_call_that_one_replica_refuses_for_now_reaches_another_behind_a_tcp_balancer(monkeypatch):
    def replica(status):
        async def answer(_):
            return web.Response(status=status)

        return RawTestServer(answer)

    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(replica(status)) for status in (502, 200)]
        balancer = await stack.enter_async_context(Proxy(lambda: [each.port for each in servers]))
        monkeypatch.setenv("JOBYARD_URL", f"http://127.0.0.1:{balancer.port}")
        monkeypatch.setenv("JOBYARD_TOKEN", "any")
        async with Api(patience=5) as api:
            assert (await api.call("GET", "/overview")).status == 200


async def test_a_link_to_nats_that_breaks_with_a_message_unsent_leaves_no_task_behind(tmp_path):
    async def ignore(_): ...

    before = asyncio.all_tasks()
    with LocalNats(tmp_path) as nats:
        async with Bus(nats.url, "test") as bus:
            await bus.listen("news", ignore)
            client = await bus.client()
            await client.flush()
            # As if it had been published just before the reset, and the flusher had yet to run.
            client._pending, client._pending_data_size = [b"PING\r\n"], 6
            client._transport._io_writer.transport.abort()
            await until(lambda: bus.connections == 2)
    await until(lambda: asyncio.all_tasks() <= before, 5)


async def test_the_reset_that_may_follow_a_refusal_does_not_hide_its_cause(tmp_path):
    with ConfiguredNats(tmp_path / "nats", "authorization { token: right }") as nats:
        async with Bus(nats.url, "test") as bus:
            await until(lambda: "Authorization" in str(bus.trouble))
            # As nats-py does for about one refusal in a hundred.
            await bus._note(ConnectionResetError())
            with pytest.raises(Unauthorized, match="refused the credentials"):
                bus.check_credentials()


def test_nothing_crashes_on_a_link_that_has_closed_unnoticed(tmp_path):
    """A failed write ends nats-py's flusher, but it counts as connected until its reader notices too."""

    async def ignore(_): ...

    async def main(url):
        for use in ("publish", "leave_group", "listen", "flush"):
            async with Bus(url, "test") as bus:
                client = await bus.client()
                await bus.listen("subject", ignore, "group")
                await client.flush()
                if use != "flush":
                    client._flusher_task.cancel()
                    await asyncio.wait([client._flusher_task])
                client._transport._io_writer.transport.abort()
                await asyncio.sleep(0)
                assert bus.connected
                if use == "publish":
                    await bus.publish("subject")
                elif use == "leave_group":
                    await bus.leave_group("subject", ignore, "group")
                elif use == "listen":
                    await bus.listen("another", ignore)
                else:
                    with pytest.raises(LINK_ERRORS):
                        await client.flush()
                await until(lambda bus=bus: bus.connections == 2)

    with LocalNats(tmp_path) as nats:
        uvloop.run(main(nats.url))
