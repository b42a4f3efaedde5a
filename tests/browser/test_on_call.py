"""From an alert to the fix, in a browser."""

from datetime import timedelta

from playwright.async_api import expect

from tests.overview_api.test_totals import AGE
from tests.support import shop


async def test_a_cause_is_retried_and_each_tile_equals_its_list_or_says_why_not(yard, window, monkeypatch):
    monkeypatch.setattr("jobyard_overview.routes.jobs.MOST_COUNTED", 60)
    old = await shop.add.options(delay="3d", description="Made two days ago").enqueue(1)
    await yard.sql(AGE, timedelta(days=2))
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(334))
    await yard.ok("POST", "/jobs", {"app": "shop", "type": "vacuum"})
    server = await yard.puppet()
    leases = await server.claim()
    await server.finish(*leases[:300], kind="fail", error="ConnectionError: the bank is down")
    await server.finish(*leases[300:327], kind="fail", error="ValueError: no such account")
    await server.finish(*leases[327:])
    await window.open(f"/jobs/{old.id}")
    await window.press("Start now", within="#why")
    await server.run("fail")

    async def tile(label):
        await window.open("/")
        link = window("#totals a").filter(has_text=label)
        text = " ".join((await link.inner_text()).split())
        await link.click()
        return text, await window("#count").inner_text()

    assert await tile("Completed") == ("Completed 7 past 24 h", "7 jobs match")
    assert await tile("Failed") == ("Failed 328 past 24 h", "328 jobs match")
    await window.open("/")
    await expect(window("#failures tbody tr").first).to_contain_text("Made two days ago")
    await window("#failures").get_by_text("By cause").click()
    await window.press("Retry", within="tr:has-text('ConnectionError')")
    await window.shows("dialog", "Retry 300")
    await window.confirm()
    await window.told("Retried 300 jobs")
    await server.drain()
    assert await tile("Failed") == (
        "Failed 28 past 24 h; 300 more since retried or cleaned up",
        "28 jobs match",
    )
    assert await tile("Completed") == ("Completed 307 past 24 h", "More than 60 jobs match. Count them all")
    await window("#count a").click()
    await expect(window("#count")).to_have_text("307 jobs match")
    await window.open("/jobs?hours=1&type=add")
    await window.shows("#list", "Made two days ago")
