import asyncio

import pytest
from aiohttp import web
from playwright.async_api import expect

from jobyard_overview import calls
from jobyard_overview.service import OverviewApi
from jobyard_server.runtime.probes import serving
from tests.support import shop
from tests.support.signing_in import session_cookie
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN, Running

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def ask(yard, method, path, headers=None, **options):
    url = f"http://127.0.0.1:{yard.port}{path}"
    async with yard.http.request(method, url, headers=headers, allow_redirects=False, **options) as response:
        await response.read()
        return response


async def test_signing_in_leads_to_the_page_that_was_asked_for_and_signing_out_ends_it(browser):
    browser.expected_failures.add("401")
    window = await browser.window()
    await window.open("/jobs?state=failed")
    for token in ("wrong", f" {ADMIN_TOKEN} "):
        await window.fill(token=token)
        await window.page.keyboard.press("Enter")
        if token == "wrong":
            await window.shows("#error", "unknown, or has been revoked")
    await expect(window.page).to_have_url("/jobs?state=failed")
    assert await window.page.evaluate("document.cookie") == ""

    await window.press("Light or dark", within=".session")
    # A page that is not live. One that is may hear of the session's end first, and leave for its own address.
    await window.open("/apps/shop/settings")
    assert await window.page.evaluate("getComputedStyle(document.body).colorScheme") == "dark"

    await window.press("Sign out", within=".session")
    await expect(window.page).to_have_url("/sign-in")
    await window.open("/")
    await window.shows("h1", "Sign in")
    await window.open(f"/sign-in?token={ADMIN_TOKEN}")
    await expect(window.page).to_have_url("/")


async def test_another_origin_of_the_same_site_can_do_nothing_with_the_session(yard, browser):
    browser.expected_failures.add("403")
    job = await shop.echo.enqueue()
    token = (await yard.ok("POST", "/tokens", {"name": "other", "role": "user"}))["token"]

    async def neighbour(_):
        html = f"""<link rel=icon href="data:,"><base href="{browser.url}">
            <form method=post action="/api/v1/jobs/{job.id}/cancel"><button>cancel</button></form>
            <form method=post action="/sign-out"><button>out</button></form>
            <form method=post action="/sign-in"><button name=token value={token}>in</button></form>
            <a href="{browser.url}/sign-in?token={token}">link</a>"""
        return web.Response(text=html, content_type="text/html")

    app = web.Application()
    app.add_routes([web.get("/", neighbour)])
    async with serving(app, "127.0.0.1", 0) as runner:
        for label in ("cancel", "out", "in", "link"):
            # A new window each time. After a page of ours, Chromium may fetch its icon late, from here.
            window = await browser.signed_in()
            await window.open(f"http://127.0.0.1:{runner.addresses[0][1]}/")
            await window.page.get_by_text(label, exact=True).click()
            await window.shows("body", "from another site")
            await window.open("/")
            await window.shows(".who strong", "admin")
            await window.page.close()
    assert (await yard.job(job))["state"] == "waiting"


async def test_a_cookie_changes_things_only_with_proof_of_its_origin(yard):
    own, origin = {"X-Jobyard-Dashboard": "1"}, f"http://127.0.0.1:{yard.port}"
    cookie = await session_cookie(origin, ADMIN_TOKEN)
    assert (await yard.call("GET", "/overview", token=None, headers=cookie))[0] == 200
    for headers, status in [
        ({}, 403),
        (own, 403),
        ({"Origin": origin, "Sec-Fetch-Site": "same-origin"}, 403),
        (own | {"Origin": "http://127.0.0.1:1"}, 403),
        (own | {"Origin": "null"}, 403),
        (own | {"Origin": origin, "Sec-Fetch-Site": "same-site"}, 403),
        (own | {"Origin": origin}, 201),
        (own | {"Origin": "https://jobs.example", "Sec-Fetch-Site": "same-origin"}, 201),
    ]:
        job = {"app": "shop", "type": "echo"}
        assert (await yard.call("POST", "/jobs", job, token=None, headers=cookie | headers))[0] == status


async def test_the_cookie_is_guarded_and_signing_in_never_leads_to_another_host(yard):
    link = f"/sign-in?token={ADMIN_TOKEN}"
    for headers in ({}, {"X-Forwarded-Proto": "https"}, {"Forwarded": "for=a;proto=https"}):
        flags = (await ask(yard, "GET", link, headers)).headers["Set-Cookie"].split("; ")
        assert {"HttpOnly", "SameSite=Lax"} <= set(flags)
        assert ("Secure" in flags) == bool(headers)
    for target in ("//a.example", "/\\a.example", "https://a.example", "/\t/a.example", "/\r\nA: b"):
        assert (await ask(yard, "GET", link, params={"next": target})).headers["Location"] == "/"
    for path in ("/sign-in", "/static/old/main.js", "/nowhere"):
        policy = (await ask(yard, "GET", path)).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


async def test_a_cookie_is_no_token_and_signing_out_ends_it_on_every_replica(yard, monkeypatch):
    replica = await Running(OverviewApi(yard.database_url, yard.nats.url, None, "127.0.0.1", 0)).ready()
    yard.push_async_callback(replica.stop)
    await until(lambda: replica.service.port)
    url = f"http://127.0.0.1:{replica.service.port}"
    leaving, staying = [await session_cookie(url, ADMIN_TOKEN) for _ in range(2)]
    secret = leaving["Cookie"].partition("=")[2]

    async def status(headers):
        async with yard.http.get(f"{url}/api/v1/jobs", headers=headers) as response:
            return response.status

    async def sign_out(cookie):
        return await ask(yard, "POST", "/sign-out", cookie | {"Sec-Fetch-Site": "same-origin"})

    assert await status(leaving) == 200
    assert await status({"Authorization": f"Bearer {secret}"}) == 401
    assert await status({"Cookie": f"jobyard_session={ADMIN_TOKEN}"}) == 401
    assert secret not in await yard.sql("SELECT string_agg(s::text, '') FROM jobyard.sessions s")

    async with yard.http.get(f"{url}/jobs", headers=leaving | {"Accept": "text/event-stream"}) as stream:
        await sign_out(leaving)
        assert (await status(leaving), await status(staying)) == (401, 200)
        assert b"event: signed-out" in await asyncio.wait_for(stream.read(), 30)
    late = await ask(yard, "GET", "/jobs", leaving | {"Accept": "text/event-stream"})
    assert "event: signed-out" in await late.text()

    await yard.settings.stop()
    monkeypatch.setattr(calls, "_PATIENCE_SECONDS", 0.1)
    response = await sign_out(staying)
    assert (response.status, response.cookies["jobyard_session"].value) == (503, "")
    assert "a copy of its cookie would still work" in await response.text()
    assert await status(staying) == 200
    await yard.sql("UPDATE jobyard.sessions SET expires_at = now()")
    assert await status(staying) == 401
