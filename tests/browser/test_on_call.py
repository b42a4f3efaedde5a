"""From an alert to the fix, in a browser."""

from datetime import timedelta

import pytest
from playwright.async_api import expect

from tests.overview_api.test_totals import AGE
from tests.support import shop

pytestmark = pytest.mark.asyncio(loop_scope="session")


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
    await window.shows("dialog", "Retry 300", "Error: ConnectionError.")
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


async def test_arguments_are_corrected_digit_for_digit_and_never_over_a_colleagues_change(
    yard, browser, window
):
    browser.expected_failures |= {"409", "422"}
    job, big = await shop.add.enqueue(2**70 + 1, 0), 2**70 + 3
    await (await yard.puppet()).run("fail")
    await window.open(f"/jobs/{job.id}")
    await window.press("Edit", within="#args")
    await expect(window("dialog textarea")).to_have_value(f'{{\n  "a": {2**70 + 1},\n  "b": 0\n}}')
    await window.confirm(args='{"a": "one"}')
    await window.shows("dialog .field-error", "integer")
    await yard.ok("PATCH", f"/jobs/{job.id}", {"args": {"a": 5}})
    await window.confirm(args=f'{{"a": {big}}}')
    await window.shows("dialog .form-error", "have meanwhile been changed")
    assert (await yard.job(job))["args"] == {"a": 5}
    await window.confirm()
    await window.told("Changed the arguments")
    await window.shows("#args", str(big))
    await window.shows("#actions", "Given other arguments")
