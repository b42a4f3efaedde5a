"""What the clients do with a connection that has become useless."""

from contextlib import AsyncExitStack

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from jobyard.client.http import Api
from tests.support.proxy import Proxy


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
