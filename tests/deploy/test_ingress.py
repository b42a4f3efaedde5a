"""Two replicas of the API behind nginx, which ends TLS and sends each request to the next replica."""

import asyncio
import os
import shutil
import ssl
import subprocess
from collections.abc import Callable
from typing import NamedTuple

import aiohttp
import pytest
import trustme
from playwright.async_api import expect

from jobyard_overview.service import OverviewApi
from jobyard_server.figures.counting import count_all
from tests.browser.window import launched, on_dashboard
from tests.deploy.test_pgbouncer import is_listening
from tests.support import shop
from tests.support.processes import free_port
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN, Running

# Only what docs/dashboard.md asks of an ingress. Buffering is left on, as it is by default.
CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    log_format replica $upstream_addr; access_log replicas.log replica;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream api {{ server 127.0.0.1:{ports[0]}; server 127.0.0.1:{ports[1]}; }}
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate server.pem; ssl_certificate_key server.pem;
        location / {{
            proxy_pass http://api; proxy_http_version 1.1;
            proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto $scheme;
        }}
    }}
}}
"""


class Ingress(NamedTuple):
    url: str
    http: aiohttp.ClientSession
    replicas: list[Running]
    replicas_used: Callable[[], set[str]]


@pytest.fixture
async def ingress(yard, tmp_path):
    ports, port, folder = [yard.port, free_port()], free_port(), tmp_path / "nginx"
    second = await Running(OverviewApi(yard.database_url, yard.nats.url, None, "127.0.0.1", ports[1])).ready()
    yard.push_async_callback(second.stop)
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    folder.mkdir()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "nginx.conf").write_text(CONFIG.format(ports=ports, port=port))
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "nginx is not on PATH: `make test` installs it"
    nginx = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    yard.callback(nginx.wait)
    yard.callback(nginx.kill)
    await until(lambda: all(map(is_listening, [port, *ports])))
    url, headers = f"https://127.0.0.1:{port}", {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    http = aiohttp.ClientSession(f"{url}/api/v1/", headers=headers, connector=aiohttp.TCPConnector(ssl=trust))
    await yard.enter_async_context(http)
    return Ingress(url, http, [yard.api, second], lambda: set((folder / "replicas.log").read_text().split()))


async def test_a_browser_signs_in_acts_and_stays_live_through_tls_when_a_replica_stops(yard, ingress):
    async with launched() as process, on_dashboard(yard, process) as browser:
        # The page's stream is cut when its replica stops.
        browser.expected_failures |= {"net::", "502"}
        browser.url = ingress.url
        window = await browser.window(ignore_https_errors=True)
        await window.open("/jobs")
        await window.fill(token=ADMIN_TOKEN)
        await window.press("Sign in")
        await expect(window.page).to_have_url(f"{ingress.url}/jobs")
        [cookie] = await window.page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        job = await shop.echo.options(delay="1h").enqueue()
        await window.open(f"/jobs/{job.id}")
        await window.press("Start now", within="#head")
        await window.shows("#why", "No server")
        assert len(ingress.replicas_used()) == 2
        await ingress.replicas[1].stop()
        await job.cancel("through the other replica")
        await window.shows("main", "through the other replica")


async def test_events_come_unbuffered_and_replicas_share_keys_and_figures(yard, ingress):
    async def ask(method, path, **options):
        async with ingress.http.request(method, path, raise_for_status=True, **options) as response:
            return await response.json()

    job = {"json": {"app": "shop", "type": "echo"}, "headers": {"Idempotency-Key": "once"}}
    # With buffering, nginx would pass on nothing until some kilobytes had come.
    async with asyncio.timeout(20), ingress.http.get("events") as stream:
        first, second = [await ask("POST", "jobs", **job) for _ in range(2)]
        await stream.content.readuntil(b"jobyard.job.queued")
    assert first["id"] == second["id"]

    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(99))
    server = await yard.puppet()
    leases = await server.claim()
    await server.finish(*leases[:60])
    await server.finish(*leases[60:], kind="fail")
    await asyncio.gather(*(count_all(each.service.database) for each in ingress.replicas))
    for _ in ingress.replicas:
        figures, [group] = await ask("GET", "figures"), (await ask("GET", "errors"))["items"]
        assert (figures["completed"], figures["failed"], group["count"]) == (60, 40, 40)
    assert len(ingress.replicas_used()) == 2
