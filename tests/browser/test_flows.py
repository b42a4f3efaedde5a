"""A flow's page, and what an operator does from there."""

import pytest
from playwright.async_api import expect

from jobyard.durations import Duration
from tests.browser.test_pages import MARKUP
from tests.browser.window import NARROW
from tests.support.staged_flows import raw, stage_on

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_an_operator_takes_a_flow_through_each_of_its_waits_and_reruns_it(yard, browser, window):
    browser.expected_failures |= {"409", "422"}
    stage = await stage_on(yard)
    job_id = await stage.sleep(await stage.begin())
    await window.open(f"/jobs/{job_id}")
    await window.shows("#call-0", "charge", str(2**70 + 1))
    await window.press("End the sleep")
    # Meanwhile a colleague has ended it, and the flow has begun another.
    await yard.act("start", job_id)
    await stage.sleep(await stage.server.take(), "second thoughts")
    await window.confirm()
    await window.shows("dialog .form-error", "gone on to another call")
    await window.confirm()
    await window.told("Ended the sleep")

    await stage.wait_for(await stage.server.take(), timeout="2 days")
    await window.press('Send "approval"')
    await window.shows("dialog", '{"by": string, "on"?: date}')
    await window.confirm(value='{"by": 7}')
    await window.refused_at("value", "give a string")
    await window.confirm(value='{"by": "ann"}')
    await window.shows("#signals", "Kept for later", "ann")
    [signal] = (await yard.get(f"/jobs/{job_id}/signals"))["items"]
    lease = await stage.server.take()
    await stage.call(lease, "wait_for", "approval", signal_id=signal["id"], signals=["approval"])

    *done, failed, running = await stage.run_all(lease, 5)
    await stage.server.finish(*done)
    await stage.server.finish(failed, kind="fail", error="OSError: the disk is full")
    await window.shows("#children", "80% have ended", "3 completed", "1 unfinished", "the disk is full")
    await window.press("Retry the failed children")
    await window.confirm()
    await stage.server.run("fail")
    await stage.server.finish(running)
    await stage.server.run()
    await window.press("Retry the failed children", within="#children")
    await window.shows("dialog", "Retry 1 child job", 'goes on from "photos"')
    await window.confirm()
    assert (await stage.server.run()).job_id == failed.job_id
    await stage.server.run()
    await window.shows("#children", "5 completed")

    await window.press("Rerun from here", within="#call-1")
    await window.shows("dialog", 'from "cool-off"', "the 3 calls after it")
    await window.confirm()
    await expect(window("#steps li")).to_have_count(1)


async def test_flows_that_need_a_person_are_on_the_overview_and_their_text_stays_text(
    yard, browser, monkeypatch
):
    monkeypatch.setattr("jobyard_overview.dashboard.pages.flow._LAST_CALLS", 5)
    stage = await stage_on(yard)
    changed, (undone, _) = await stage.changed(MARKUP), await stage.badly_undone(MARKUP)
    lease = await stage.begin()
    for number in range(4):
        await stage.call(
            lease, "step", f"{number}{MARKUP}".ljust(256, "n"), value=raw(MARKUP + "v" * 500 * number)
        )
    for _ in range(2):
        await stage.call(lease, "step", "twice", error_type=MARKUP, error=MARKUP)
    await yard.ok("POST", f"/jobs/{lease.job_id}/signals/<b>", {"value": MARKUP})
    await stage.server.finish(lease)
    window, long = await browser.signed_in(viewport=NARROW), f"/jobs/{lease.job_id}"
    for path in ("/", f"/jobs/{changed}", f"/jobs/{undone}", f"{long}/steps", long):
        await window.open(path)
        await window.shows("main", MARKUP)
        assert await window.page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"], path
        await expect(window("main img")).to_have_count(0)
    await expect(window("#steps li")).to_have_count(5)
    # A rerun goes back to the first call of a name, so a later one offers none.
    assert [await window.buttons(f"#call-{each}") for each in (5, 6)] == [["Rerun from here"], []]
    await window("#call-4 summary").click()
    await window("#call-4").get_by_text("The whole value").click()
    await window.shows("#steps", "v" * 1500)

    await window.open("/")
    await window.shows("#attention", "no longer fits its code", "1 undo job did not complete")
    await window("#attention").get_by_text("See its undo jobs").click()
    await window.press("Retry", within="#undo")
    await stage.server.run("fail", error="it is still down")
    await window.shows("#undo", "it is still down")
    await window.press("Mark as settled")
    await window.confirm(note="Refunded by hand")
    await window.shows("#actions", "Refunded by hand")
    await window.open(f"/jobs/{changed}")
    await window.shows("#call-0", "Differs from the code")
    await window.press("Resume anyway")
    await window.confirm()
    await window.told("Resumed")
    await window.open("/")
    await expect(window("#attention")).to_have_count(0)

    viewer, _ = await browser.as_role("viewer")
    await viewer.open(long)
    assert set(await viewer.buttons()) == {"Copy"}


async def test_a_tenant_gets_no_button_that_would_put_children_back_into_a_shared_lane(yard, browser, window):
    stage = await stage_on(yard)
    jobs = [raw({"app": "shop", "type": "echo", "tenant": "acme", "queue": "mail"})] * 2
    job_id = await stage.wait(await stage.begin(tenant="acme"), "run_all", "emails", jobs=jobs)
    await stage.server.run("fail")
    await stage.server.take()
    await window.open(f"/jobs/{job_id}")
    await expect(window.button("Retry the failed children")).to_be_visible()
    tenant, _ = await browser.as_role("operator", tenants=["acme"])
    await tenant.open(f"/jobs/{job_id}")
    await tenant.shows("#children", "1 failed")
    assert "Retry the failed children" not in await tenant.buttons()


async def test_a_timeout_that_fails_its_flow_is_not_called_caught(yard, window):
    stage = await stage_on(yard)
    lease = await stage.begin()
    await stage.call(lease, "wait_for", "go", signals=["go"], delay=Duration.parse("0"))
    await stage.server.finish(lease, kind="fail")
    await window.open(f"/jobs/{lease.job_id}")
    await window.shows("#call-1", "Timed out", "TimeoutError")
