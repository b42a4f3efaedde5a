import asyncio
import logging
import ssl
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
import trustme
from playwright.async_api import expect
from yarl import URL

from jobyard import App, Context
from jobyard_overview.calls import Route
from jobyard_overview.service import OverviewApi
from jobyard_overview.sso import provider as provider_module
from tests.conftest import with_mail_server
from tests.sso.provider import FORGERIES, SECRET, account
from tests.support import shop
from tests.support.processes import free_port
from tests.support.proxy import Proxy

pytestmark = pytest.mark.asyncio(loop_scope="session")

FROM_DASHBOARD = {"X-Jobyard-Dashboard": "1", "Sec-Fetch-Site": "same-origin"}


async def replica(yard, settings, port):
    return await yard._start(OverviewApi(yard.database_url, yard.nats.url, None, "127.0.0.1", port, settings))


async def switch_on(yard, provider, **changes):
    settings = replace(await provider.set_up(f"http://127.0.0.1:{yard.port}"), **changes)
    await restart_api(yard, settings)
    return settings


async def restart_api(yard, settings):
    await yard.api.stop()
    yard.api = await replica(yard, settings, yard.port)


class Visitor:
    """A browser without pages. It keeps cookies, and asks the replica that it is told to."""

    def __init__(self, yard, provider):
        self.yard, self.provider, self.cookies = yard, provider, {}

    @property
    def headers(self):
        return {"Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items())}

    async def get(self, path, port=None):
        url = URL(f"http://127.0.0.1:{port or self.yard.port}{path}", encoded=True)
        async with aiohttp.request("GET", url, headers=self.headers, allow_redirects=False) as response:
            response.page = await response.text()
        self.cookies |= {name: cookie.value for name, cookie in response.cookies.items()}
        self.cookies = {name: value for name, value in self.cookies.items() if value}
        return response

    async def answer(self, name="ops", target="/"):
        start = await self.get(URL("/sign-in/sso").with_query(next=target))
        return (await self.provider.answer(start.headers["Location"], name)).relative()

    async def sign_in(self, name="ops", target="/"):
        return await self.get(await self.answer(name, target))

    async def call(self, method, path, body=None):
        return await self.yard.call(method, path, body, token=None, headers=self.headers | FROM_DASHBOARD)


async def log_in(window, name):
    await window("[name=account]").fill(name)
    await window.page.keyboard.press("Enter")


async def test_two_tabs_sign_in_behind_a_proxy_and_each_group_gives_only_its_own(yard, browser, provider):
    browser.expected_failures.add("404")
    office = App("office")

    @office.job
    async def file(ctx: Context) -> None: ...

    await yard.register(office)
    other = await yard.ok("POST", "/jobs", {"app": "office", "type": "file"})
    job, ports = await shop.echo.enqueue(), [free_port(), free_port()]
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    async with Proxy(lambda: ports, tls) as proxy:
        site = f"https://127.0.0.1:{proxy.port}"
        settings = await provider.set_up(site)
        await provider.change(accounts={"lead": account("lead", "office-readers", "shop-admins", "sales")})
        await asyncio.gather(*(replica(yard, settings, port) for port in ports))
        browser.url = site
        first = await browser.window(ignore_https_errors=True)
        second = await browser.tab_in(first.page.context)
        tabs = {"/apps/shop/settings": second, f"/jobs/{job.id}": first}
        for path, tab in tabs.items():
            await tab.open(path)
            await tab.page.get_by_text("Sign in with single sign-on").click()
            await tab.shows("h1", "Provider")
        for path, tab in tabs.items():
            await log_in(tab, "lead")
            await expect(tab.page).to_have_url(path)
            await tab.shows(".who", "lead@example.com", "Admin")
        cookies = await first.page.context.cookies(f"{site}/sign-in/sso/callback")
        assert [(each["name"], each["secure"], each["httpOnly"]) for each in cookies] == [
            ("jobyard_session", True, True)
        ]

        await first.press("Cancel")
        await first.confirm()
        await yard.wait(job, "canceled")
        await first.open(f"/jobs/{other['id']}", 404)
        await first("#grant").select_option(label="Viewer: office")
        await first.shows(".who span", "Viewer")
        await first.shows("h1", "file")
        assert await first.buttons("#head") == []
        await first.open(f"/jobs/{job.id}", 404)
        await second.page.close()

        # The provider still knows the person, and yet signing out holds.
        await first.press("Sign out", within=".session")
        await expect(first.page).to_have_url("/sign-in")
        await first.open("/jobs")
        await first.shows("h1", "Sign in")
        await first.page.close()
    records = (await yard.get("/audit", q="lead@"))["items"]
    assert [(each["action"], each["by"]) for each in records] == [
        ("cancel", "sso:lead@example.com"),
        ("sign_in", "sso:lead@example.com"),
    ]
    assert records[1]["after"] == {"subject": "lead", "groups": ["office-readers", "shop-admins"]}


async def test_a_session_is_renewed_unasked_until_the_person_leaves_the_group(yard, browser, provider):
    browser.expected_failures.add("403")
    await switch_on(yard, provider)
    window = await browser.window()
    await window.open("/jobs")
    await window.page.get_by_text("Sign in with single sign-on").click()
    await log_in(window, "ops")
    await window.shows(".who span", "Admin")

    # Late in a session, the next page renews it. A form leads there, which may not go to another site.
    await provider.change(accounts={"ops": account("ops", "acme-support")})
    await yard.sql("UPDATE jobyard.sessions SET expires_at = now() + interval '5 minutes'")
    await window("main [type=search]").first.fill("x")
    await window.page.keyboard.press("Enter")
    await window.shows(".who span", "Operator")
    assert "=x" in window.page.url

    # An open page notices the end by itself.
    await window.shows("#live", "Live")
    await provider.change(accounts={"ops": account("ops", "<b>sales</b>")})
    await yard.sql("UPDATE jobyard.sessions SET expires_at = now()")
    await window.shows("main", "No access", '"ops@example.com"', "<b>sales</b>")
    assert await yard.sql("SELECT count(*) FROM jobyard.sessions") == 0
    await window.page.get_by_text("Use another account").click()
    await window.shows("h1", "Provider")


async def test_a_wrong_answer_gives_nothing_and_no_secret_is_logged(yard, provider, caplog):
    caplog.set_level(logging.DEBUG)
    settings = await switch_on(yard, provider)
    visitor = Visitor(yard, provider)

    async def refused(answer, status, message, by=visitor):
        response = await by.get(answer)
        assert (response.status, message.replace("'", "&#39;") in response.page) == (status, True), message
        assert (await by.call("GET", "/jobs"))[0] == 401

    answer, other = await visitor.answer(), await visitor.answer()
    await refused(answer, 401, "another browser", by=Visitor(yard, provider))
    await refused(answer.update_query(state="0" * 32), 401, "another browser")
    await refused(answer.without_query_params("state"), 401, "another browser")
    await refused(answer.update_query(state=other.query["state"]), 401, "invalid_grant")
    await refused(answer.update_query(iss="http://localhost:1"), 401, "another issuer")
    await refused(await visitor.answer(""), 401, "access_denied")
    for name in ("issuer", "audience", "nonce", "expired"):
        await provider.change(forged=FORGERIES[name][0])
        await refused(await visitor.answer(), 401, FORGERIES[name][1])
    await provider.change(
        forged=None, accounts={"ops": account("ops", "platform"), "guest": account("guest")}
    )
    await refused(await visitor.answer("guest"), 403, "no access")
    assert (await yard.sql("SELECT count(*) FROM jobyard.sessions"), visitor.cookies) == (0, {})

    # Another replica finishes a sign-in, but only once.
    second = await replica(yard, settings, free_port())
    answer, copy = await visitor.answer(target="/jobs?q=a%26b;c"), Visitor(yard, provider)
    copy.cookies = dict(visitor.cookies)
    assert (await visitor.get(answer, second.service.port)).headers["Location"] == "/jobs?q=a%26b;c"
    assert (await visitor.call("GET", "/jobs"))[0] == 200
    await refused(answer, 401, "invalid_grant", by=copy)

    for target in (
        "//example.com",
        "/\\example.com",
        "https://example.com",
        "/./sign-in?%74oken=x",
        "/\t/example.com",
        "/" + "x" * 5000,
    ):
        assert (await visitor.sign_in(target=target)).headers["Location"] == "/"
    for _ in range(12):
        await visitor.get(f"/sign-in/sso?next=/{'x' * 1000}")
    assert len(visitor.headers["Cookie"]) < 4000
    assert (await visitor.sign_in()).status == 303

    stored = await yard.sql(
        "SELECT ARRAY(SELECT s FROM jobyard.sessions s)::text || ARRAY(SELECT a FROM jobyard.audit a)::text"
    )
    assert "its nonce is missing or wrong" in caplog.text
    assert not [each for each in [SECRET, *await provider.change()] if each in caplog.text + stored]


async def test_access_ends_with_the_session_and_so_do_streams_and_the_tokens_that_a_person_made(
    yard, provider
):
    settings = await switch_on(yard, provider)
    visitor = Visitor(yard, provider)
    await visitor.sign_in()

    _, own = await visitor.call("POST", "/tokens", {"name": "own", "role": "admin"})
    heir = await yard.ok("POST", "/tokens", {"name": "heir", "role": "admin"}, token=own["token"])
    left = datetime.fromisoformat(own["expires_at"]) - datetime.now(UTC)
    assert timedelta(hours=23) < left <= timedelta(hours=24)
    assert "must expire" in own["warnings"][0]
    assert (heir["expires_at"], heir["made_by"]) == (own["expires_at"], "sso:ops@example.com")
    lasting = {"name": "lasting", "role": "user", "expires_at": "2999-01-01T00:00:00Z"}
    assert (await visitor.call("POST", "/tokens", lasting))[1]["field"] == "expires_at"
    assert (await yard.call("POST", "/tokens", lasting, token=heir["token"]))[1]["field"] == "expires_at"
    assert (await yard.ok("POST", "/tokens", lasting))["made_by"] is None
    assert (await yard.call("POST", "/tokens", {"name": "sso:ops@example.com", "role": "user"}))[0] == 422

    # The mapping of the moment decides, for sessions that exist too.
    for now, status in [(replace(settings, rules=settings.rules[1:]), 401), (None, 401), (settings, 200)]:
        await restart_api(yard, now)
        assert (await visitor.call("GET", "/tokens"))[0] == status

    await restart_api(yard, replace(settings, session=timedelta(seconds=2)))
    await visitor.sign_in()
    await provider.change(accounts={"ops": account("ops")})
    events = f"http://127.0.0.1:{yard.port}/api/v1/events"
    async with asyncio.timeout(30), yard.http.get(events, headers=visitor.headers) as stream:
        assert stream.status == 200
        await stream.read()
    assert (await visitor.call("GET", "/jobs"))[0] == 401
    assert (await visitor.sign_in()).status == 403


async def test_a_request_whose_body_comes_after_the_sessions_end_does_nothing(yard, provider, monkeypatch):
    await switch_on(yard, provider)
    visitor, is_admitted, check_role = Visitor(yard, provider), asyncio.Event(), Route.check_role
    await visitor.sign_in()
    monkeypatch.setattr(Route, "check_role", lambda *given: (check_role(*given), is_admitted.set()))

    async def late_body():
        yield b'{"name": "late", '
        await is_admitted.wait()
        await yard.sql("UPDATE jobyard.sessions SET expires_at = now()")
        yield b'"role": "admin"}'

    headers = visitor.headers | FROM_DASHBOARD | {"Content-Type": "application/json"}
    tokens = f"http://127.0.0.1:{yard.port}/api/v1/tokens"
    async with yard.http.post(tokens, data=late_body(), headers=headers) as response:
        assert response.status == 401
    assert await yard.sql("SELECT count(*) FROM jobyard.tokens WHERE name = 'late'") == 0


async def test_a_cancel_mails_the_person_who_started_the_job_if_their_name_is_an_address(yard, provider):
    await with_mail_server(yard)
    for claim, addresses in {"sub": [], "email": ["ops@example.com"]}.items():
        await switch_on(yard, provider, name_claim=claim)
        visitor = Visitor(yard, provider)
        await visitor.sign_in()
        _, job = await visitor.call("POST", "/jobs", {"app": "shop", "type": "echo"})
        await yard.ok("POST", f"/jobs/{job['id']}/cancel", {"notify": ["starter"]})
        mail = await yard.get("/jobs", app="system", type="send_mail", system="true")
        assert [each["args"]["to"] for each in mail["items"]] == addresses


async def test_tokens_and_sessions_work_while_the_provider_is_down(yard, provider, monkeypatch, caplog):
    monkeypatch.setattr(provider_module, "_REMEMBERED_SECONDS", 0)
    settings = await provider.set_up(f"http://127.0.0.1:{yard.port}")
    await provider.change(down=True, accounts={"ops": account("ops", "staff")})
    await restart_api(yard, settings)
    visitor = Visitor(yard, provider)
    refusal = await visitor.get("/sign-in/sso")
    assert (refusal.status, "status 502" in refusal.page, 'name="token"' in refusal.page) == (503, True, True)
    assert "single sign-on does not work yet" in caplog.text
    await yard.ok("POST", "/jobs", {"app": "shop", "type": "echo"})

    await provider.change(down=False)
    await visitor.sign_in()
    late = await visitor.answer()
    await provider.change(down=True)
    assert (await visitor.get(late)).status == 503
    _, own = await visitor.call("POST", "/jobs", {"app": "shop", "type": "echo"})
    assert [job["id"] for job in (await visitor.call("GET", "/jobs"))[1]["items"]] == [own["id"]]
