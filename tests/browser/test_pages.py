import re
from datetime import UTC, datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest
from playwright.async_api import expect

from jobyard.messages.leases import LogLine, Report
from tests.browser.scene import Scene
from tests.browser.window import NARROW, WIDE
from tests.support import shop

pytestmark = pytest.mark.asyncio(loop_scope="session")

MARKUP = """'"><img src=x onerror=alert(1)>{{7*7}}</textarea>"""


async def test_every_page_shows_its_facts_fits_a_phone_and_releases_its_waiting_job(yard, browser):
    scene = await Scene(yard).build()
    jobs, window = scene.jobs, await browser.signed_in(viewport=NARROW)
    due = datetime.fromisoformat((await yard.job(jobs["scheduled"]))["run_at"])
    in_tokyo = f"{due.astimezone(ZoneInfo('Asia/Tokyo')):%H:%M:%S}"
    facts = {
        "/": {
            "#totals": [f"{(await yard.get('/overview'))['last_24h']['completed']:,}"],
            "#servers": ["version 2.14.0", "4 of 4", "62% of 2 CPUs", "Lost"],
            "#running": ["Quarterly revenue", "72%", "page 36 of 50", "2 slots", "checkout", "owner finance"],
            "#waiting": ["No free slot", "Concurrency limit", "No server", "Needs a person", in_tokyo],
            "#backlog": ["In about", "that cannot start"],
            "#attention": ["blocks the lane 4100-eur", "is suspended", "lost its server", "forecast_revenue"],
            "#failures": ["the card was declined"],
        },
        "/jobs": {
            f"#job-{jobs['completed']}": ["Order 88412", "avg"],
            f"#job-{jobs['rate_limit']}": ["late"],
        },
        f"/jobs/{jobs['completed']}": {
            "#args": ["9223372036854775809"],
            "#result": ["ch_3N9x"],
            "#attempts": ["Attempt 1", "the gateway did not answer", "mailer.py", "Attempt 2"],
            "#log": ["the gateway is slow"],
        },
        f"/jobs/{jobs['no_slot']}": {
            "#why": ["in line for a free slot", "1 job", "in the line", "usually 25"]
        },
        f"/jobs/{jobs['scheduled']}": {"#why": ["in 3 h", f"{in_tokyo}."]},
        f"/jobs/{jobs['no_server']}": {"#why": ["It needs 32 slots", "--slots 32"]},
        f"/jobs/{jobs['dependency']}": {
            "#why": ["Needs a person", "does not balance"],
            "#dependencies": ["Payment 7740"],
        },
        "/errors": {"tbody": ["ConnectionError in send_invoice", "billing/mailer.py:21 in send", "2.14.0"]},
        f"/errors/{scene.error}": {
            "#latest": ["invoice.recipient"],
            "#tenants": ["acme"],
            "#head": ["Start"],
        },
        "/types": {"tr:has-text('charge_card')": ["50%", "1 failed, 1 retry", "p95"]},
        "/apps/billing/types/charge_card": {"#totals": ["50%"], ".releases": ["billing 2.14.0"]},
        "/tenants": {"tr:has-text('acme')": ["87.5% of the slots"]},
        "/tenant?name=acme": {"#limits": ["The limit crm: 1/1h", "1 job"], "#types": ["send_invoice"]},
        "/tasks": {"#scheduled": ["Europe/Berlin", "Suspended"], "#maintenance": ["Purge", "Disabled"]},
        "/apps/billing/tasks/exchange_rates": {".notice": ["failed in a row"], "#runs": ["HTTP 503"]},
        "/apps/billing/queues/ledger": {"#lane-4100-eur": ["Error"], "#lane-1200-usd": ["Running"]},
        "/apps/billing/types/send_invoice/settings": {"#attempts [data-label=Default]": ["5"]},
        "/audit": {"tbody": ["Change settings", "attempts 8"]},
    }
    assert facts.keys() <= set(scene.pages())
    for path in scene.pages():
        await window.open(path)
        assert await window.page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"], path
        for selector, texts in facts.get(path, {}).items():
            await window.shows(selector, *texts)
    await window.open("/")
    for plot, tip in zip(await window(".plot").all(), ("completed", "Average wait"), strict=True):
        await plot.hover()
        await window.shows("#tip", tip)
    await window.page.set_viewport_size(WIDE)
    await release_the_waiting_jobs(yard, window, jobs)


async def release_the_waiting_jobs(yard, window, jobs):
    async def why(cause):
        await window.open(f"/jobs/{jobs[cause]}")

    await why("dependency")
    await expect(window(".chain .name")).to_have_text(
        [f"#{jobs[n]} post_entry" for n in ("blocked", "blocking")]
    )
    await window.press(f"Skip #{jobs['blocking']}")
    await window.confirm()
    await expect(window(".chain li")).to_have_count(1)
    await window.press(f"Move #{jobs['blocked']} to the front")
    await yard.wait(jobs["blocked"], "waiting", reason="no_slot", priority=0)

    await why("paused")
    await window.shows("#why", "New wording")
    await window.press("Resume the type send_reminder")
    await window.shows("#why h2", "free slot")

    await why("unknown")
    await window.press("Retry", within="#why")
    await window.shows("dialog", "may happen twice")
    await window.confirm()
    await window.shows("#why h2", "free slot")

    for cause, field, value in (("concurrency_limit", "concurrency", "2"), ("rate_limit", "rate", "9/1m")):
        await why(cause)
        await window.page.get_by_role("link", name="Raise the limit").click()
        await window.fill(**{field: value})
        await window.press("Save")
        await yard.wait(jobs[cause], "waiting", reason="no_slot")

    await window.open("/")
    await window.press("Resume", within="#attention")
    await expect(window("#attention")).not_to_contain_text("suspended")
    await window.press("Retry", within=f"#failure-{jobs['failed']}")
    await yard.wait(jobs["failed"], "waiting")


async def test_blocked_lanes_are_all_counted_and_a_long_key_leaves_the_buttons_in_view(yard, window):
    key = "k" * 256
    await yard.override("queues/mail", block_on_failure=True)
    await shop.app.enqueue_many([shop.send.prepare(), *map(shop.post.prepare, [*range(21), key])])
    server = await yard.puppet()
    await server.finish(*await server.claim(), kind="fail")
    await window.open("/queues")
    await window.shows("[id='queue-shop/mail']", "1 lane blocked")
    await window.shows("[id='queue-shop/ledger']", "22 lanes blocked")
    for path in ("/queues", "/", "/apps/shop/queues/ledger", f"/apps/shop/queues/ledger/lane?key={key}"):
        await window.open(path)
        rightmost = "all => Math.max(...all.map(each => each.getBoundingClientRect().right))"
        assert await window("main .button").evaluate_all(rightmost) < WIDE["width"], path


async def test_markup_in_anything_that_people_write_shows_as_text(yard, window):
    await yard.override("queues/ledger", per_tenant=True)
    token = {"name": MARKUP, "role": "operator", "tenants": [MARKUP]}
    secret = (await yard.ok("POST", "/tokens", token))["token"]
    content = dict.fromkeys(("name", "owner", "project"), MARKUP) | {"link": "javascript:alert(1)"}
    texts = dict.fromkeys(("description", "tenant"), MARKUP) | {"content": content}
    job = texts | {"app": "shop", "type": "post", "args": {"account": MARKUP}, "labels": {MARKUP: MARKUP}}
    failed, running, behind, canceled = [
        (await yard.ok("POST", "/jobs", job | more, token=secret))["id"]
        for more in ({"unique": MARKUP}, {"key": "b", "owner": MARKUP}, {}, {})
    ]
    task = texts | {"name": "odd", "type": "echo", "title": MARKUP, "args": {"value": MARKUP}}
    await yard.ok("POST", "/apps/shop/tasks", task, token=secret)
    server = await yard.puppet(name=MARKUP)
    leases = await server.claim()
    line = LogLine(0, datetime.now(UTC), MARKUP, MARKUP, MARKUP)
    await server.offer(reports=[Report(each.job_id, each.token, 0.5, MARKUP, [line]) for each in leases])
    [lease] = [each for each in leases if each.job_id == failed]
    await server.finish(lease, kind="error", error=f"{MARKUP} 2030-13-45 99:00:00 UTC", traceback=MARKUP)
    await yard.ok("POST", f"/jobs/{canceled}/cancel", {"note": MARKUP}, token=secret)
    await yard.ok("POST", "/apps/shop/queues/mail/pause", {"note": MARKUP})
    await yard.override("tasks/odd", description=MARKUP)
    await yard.count()
    [group] = (await yard.get("/errors"))["items"]
    filters = "&".join(f"{name}={quote(MARKUP)}" for name in ("q", "tenant", "key", "content"))
    for path in (
        *("/", f"/jobs?{filters}", "/tasks", "/queues", "/tokens", "/audit", f"/jobs/{failed}/log"),
        *("/errors", f"/errors/{group['id']}", "/tenants", f"/tenant?name={quote(MARKUP)}"),
        *(f"/jobs/{each}" for each in (failed, running, behind, canceled)),
        *(f"/apps/shop/tasks/odd{part}" for part in ("", "/edit", "/settings")),
        *(f"/apps/shop/queues/{part}" for part in ("mail", "ledger", f"ledger/lane?tenant={quote(MARKUP)}")),
    ):
        await window.open(path)
        await window.shows("main", MARKUP)
        await expect(window("main img, [href^=javascript]")).to_have_count(0)

    await window.open("/tokens")
    await window.press("Revoke", within="tr:has-text('Operator')")
    await window.shows("dialog h2", MARKUP)
    await window.confirm()
    await window.told(f"Revoked {MARKUP}")


async def test_a_bad_address_gets_a_page_that_says_what_is_wrong(yard, browser, window):
    browser.expected_failures |= {"400", "404"}
    for path, status, cause in [
        ("/jobs?state=faild", 400, 'the nearest is "failed"'),
        ("/jobs?since=2030-01-01T00:00:00", 400, "a time needs a zone"),
        (f"/jobs/{quote(MARKUP, safe='')}", 404, "<img"),
        ("/apps/shop/queues/ledgr", 404, 'the nearest is "ledger"'),
        ("/nowhere", 404, "no page at /nowhere"),
    ]:
        await window.open(path, status)
        await window.shows(".trouble", cause)
    job = await shop.echo.enqueue()
    await yard.ok("POST", "/apps/shop/tasks", {"name": "t", "type": "echo"})
    lists = ("/", "/jobs", "/tasks", "/audit", "/tokens", f"/jobs/{job.id}/log", "/apps/shop/tasks/t")
    queries = ("cursor=%00", "cursor=9" + "9" * 30, "limit=0", "hours=1e9", "app=%00", "key=%FF%00", "odd=1")
    lists += ("/errors", "/types", "/tenants", "/apps/shop/types/echo")
    for path in (*lists, "/apps/shop/queues/mail", "/apps/shop/queues/mail/lane"):
        for query in queries:
            status = (await window.page.request.get(f"{path}?{query}")).status
            is_a_name = query.startswith("cursor=9") and path in ("/tasks", "/tokens", "/types")
            assert status == (200 if is_a_name else 400), (path, query)
    takes_none = (f"/jobs/{job.id}", "/queues", "/apps", "/apps/shop", "/apps/shop/settings", "/sign-in")
    for path in (*(f"{each}?odd=1" for each in takes_none), "/jobs?odd=", "/apps/shop/tasks/t?app=other"):
        assert (await window.page.request.get(path)).status == 400, path
    for path in ("/jobs/" + "9" * 30, "/jobs/%00", "/apps/%FF", "/apps/shop/limits/x/settings", "/static/x"):
        assert (await window.page.request.get(path)).status == 404, path


async def test_each_role_gets_only_the_pages_and_buttons_that_it_may_use(yard, browser):
    browser.expected_failures |= {"403", "404"}
    theirs = await shop.echo.options(tenant="globex", description="Not for acme").enqueue()
    user, token = await browser.as_role("user", tenants=["acme"])
    await expect(user.page).to_have_url("/jobs")
    await user.shows("main", "No jobs yet")
    await expect(user(".side nav a")).to_have_text(["Jobs", "Tasks", "Settings"])
    own = await yard.ok("POST", "/jobs", {"app": "shop", "type": "echo"}, token=token)
    await user.open(f"/jobs/{own['id']}")
    assert await user.buttons("#head") == ["Pause", "Skip", "Cancel", "Delete"]
    for path, status in ((f"/jobs/{theirs.id}", 404), ("/queues", 403), ("/tokens", 403), ("/audit", 403)):
        assert (await user.page.request.get(path)).status == status

    viewer, _ = await browser.as_role("viewer")
    await expect(viewer(".side nav a")).to_have_text(
        ["Overview", "Jobs", "Errors", "Types", "Tenants", "Tasks", "Queues", "Settings"]
    )
    for path in (
        "/",
        "/jobs",
        f"/jobs/{theirs.id}",
        "/tasks",
        "/queues",
        "/apps/shop",
        "/apps/shop/settings",
    ):
        html = await (await viewer.page.request.get(path)).text()
        assert "<h1" in html and not re.search("data-(action|bulk|save)|new-task", html), path
