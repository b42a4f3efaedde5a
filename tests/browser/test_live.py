import asyncio
import json
import socket
import time
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from jobyard.messages.leases import LogLine, Report
from jobyard_overview import streams
from jobyard_overview.dashboard import rendering
from tests.support import shop
from tests.support.signing_in import session_cookie
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def stream_headers(yard, token=ADMIN_TOKEN):
    return {"Accept": "text/event-stream"} | await session_cookie(f"http://127.0.0.1:{yard.port}", token)


def is_rendering():
    return any("_render_while_read" in repr(task) for task in asyncio.all_tasks())


async def next_content(response):
    async with asyncio.timeout(30):
        while not (event := await response.content.readuntil(b"\n\n")).startswith(b"event: content"):
            assert event
    return json.loads(event.partition(b"data: ")[2])


async def test_a_page_follows_the_jobs_and_leaves_alone_what_the_reader_is_doing(yard, window):
    first = await shop.echo.options(description="first").enqueue()
    await window.open("/jobs")
    await window("summary").click()
    await window.fill(tenant="half typ")
    second = await shop.echo.enqueue()
    await expect(window(f"#job-{second.id}")).to_be_visible()
    await expect(window("[name=tenant]")).to_be_focused()
    await expect(window("[name=tenant]")).to_have_value("half typ")

    tick = window.page.get_by_label(f"Select job {first.id}")
    await tick.check()
    await window.shows("#live", "Held while you select")
    await yard.act("cancel", second)
    await tick.uncheck()
    await window.shows(f"#job-{second.id}", "Canceled")
    await expect(tick).to_be_focused()

    for hidden in ("true", "false"):
        await window.page.evaluate(f"""() => {{
            Object.defineProperty(document, "hidden", {{value: {hidden}, configurable: true}});
            document.dispatchEvent(new Event("visibilitychange"));
        }}""")
        await until(lambda hidden=hidden: is_rendering() == (hidden == "false"))

    await window.open(f"/jobs/{first.id}")
    await window.press("Cancel")
    await window.fill("dialog", note="half typ")
    server = await yard.puppet()
    lease = await server.take()
    await server.offer(reports=[Report(lease.job_id, lease.token, 0.4, "counting")])
    await window.shows("#status", "counting", "40%")
    await expect(window("dialog [name=note]")).to_have_value("half typ")


async def test_a_page_says_when_its_connection_is_down_and_leaves_when_its_token_is_revoked(yard, browser):
    browser.expected_failures.add("net::")
    window, _ = await browser.as_role("viewer")
    await window.shows("main", "No servers are running", "Nothing is waiting")
    await expect(window("#live")).to_have_text("Live")
    await yard.api.stop()
    await window.shows("#connection", "The live connection is down")
    await shop.echo.options(description="meanwhile").enqueue()
    yard.api = await yard.start_api()
    await window.shows("#waiting", "meanwhile")
    await expect(window("#connection")).to_be_hidden()
    await expect(window("#live")).to_have_text("Live")
    await yard.ok("DELETE", "/tokens/viewer")
    await window.shows("h1", "Sign in")


async def test_runs_and_log_lines_load_on_scroll_and_outlast_an_update(yard, window):
    await yard.ok("POST", "/apps/shop/tasks", {"name": "tick", "type": "echo"})
    server = await yard.puppet()

    async def run(lines=0):
        await yard.ok("POST", "/apps/shop/tasks/tick/run")
        lease = await server.take()
        log = [LogLine(100 * n, datetime.now(UTC), "INFO", "shop", f"line {n}") for n in range(lines)]
        await server.offer(reports=[Report(lease.job_id, lease.token, lines=log)])
        await server.finish(lease)
        return lease.job_id

    ids = [await run() for _ in range(34)]
    await window.open("/apps/shop/tasks/tick")
    await expect(window("#runs tr")).to_have_count(30)
    await window.page.keyboard.press("End")
    await expect(window("#runs tr")).to_have_count(34)
    ids.append(await run(lines=520))
    await expect(window("#runs .name")).to_have_text([f"#{each}" for each in reversed(ids)])
    await yard.ok("DELETE", "/apps/shop/tasks/tick")
    await window.shows("#connection", 'This page is out of date. Unknown task "tick"')

    await window.open(f"/jobs/{ids[-1]}")
    await expect(window(".log span")).to_have_text([f"line {n}" for n in range(420, 520)])
    await window.page.get_by_role("link", name="Whole log").click()
    await window("#lines-more").scroll_into_view_if_needed()
    await expect(window(".log span")).to_have_text([f"line {n}" for n in range(520)])


async def test_readers_share_a_render_only_if_they_may_see_the_same(yard, monkeypatch):
    renders, content = [], rendering.content
    monkeypatch.setattr(
        rendering, "content", lambda *given: renders.append(1) or f"{content(*given)}{len(renders)}"
    )
    scopes = [
        ("viewer", "acme"),
        ("viewer", "acme"),
        ("viewer", "globex"),
        ("user", "acme"),
        ("user", "acme"),
    ]
    tokens = [
        (await yard.ok("POST", "/tokens", {"name": f"t{n}", "role": role, "tenants": [tenant]}))["token"]
        for n, (role, tenant) in enumerate(scopes)
    ]
    await yard.ok("POST", "/jobs", {"app": "shop", "type": "echo", "description": "of t3"}, token=tokens[3])
    url = f"http://127.0.0.1:{yard.port}/jobs"
    readers = [await yard.http.get(url, headers=await stream_headers(yard, token)) for token in tokens]
    pages = [await next_content(reader) for reader in readers]
    assert ["of t3" in page for page in pages] == [True, True, False, True, False]
    # Each render is numbered, and the later reader may have missed the first few.
    async with asyncio.timeout(30):
        while pages[0] != pages[1]:
            pages[0] = await next_content(readers[0])
    for reader in readers:
        reader.close()
    await until(lambda: not is_rendering())


async def test_a_costly_page_is_rendered_less_often(yard, monkeypatch):
    began = []

    def costly(*_):
        began.append(time.monotonic())
        time.sleep(0.06)
        return str(began)

    monkeypatch.setattr(rendering, "content", costly)
    url = f"http://127.0.0.1:{yard.port}/tokens"
    headers, opened = await stream_headers(yard), time.monotonic()
    async with yard.http.get(url, headers=headers) as reader:
        while len(began) < 3:
            await next_content(reader)
    # Two gaps of a second measure its cost. Each render's own delays would blur the third gap by itself.
    assert began[2] - opened >= 1 + 1 + 2


async def test_a_reader_that_stalls_is_dropped(yard, monkeypatch):
    monkeypatch.setattr(streams, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(rendering, "content", lambda *_: f"{datetime.now(UTC)}" + "x" * 8_000_000)
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect(("127.0.0.1", yard.port))
        headers = "".join(f"{name}: {value}\r\n" for name, value in (await stream_headers(yard)).items())
        reader.sendall(f"GET /tokens HTTP/1.1\r\nHost: here\r\n{headers}\r\n".encode())
        await until(is_rendering)
        await until(lambda: not is_rendering())
