import re

import pytest
from playwright.async_api import expect

from tests.conftest import with_mail_server
from tests.support import shop
from tests.support.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_job_takes_the_actions_that_its_state_allows(yard, browser, window):
    browser.expected_failures |= {"409", "422"}
    await with_mail_server(yard)
    job = await shop.echo.enqueue()
    await window.open(f"/jobs/{job.id}")
    await window.press("Pause")
    await window.press("Resume", within="#why")
    await window.press("Change priority")
    await window.confirm(priority="101")
    await window.shows("dialog .field-error", "from 0 to 100")
    await window.confirm(priority="high")
    await yard.wait(job, "waiting", priority=25, paused=False)

    await window.press("Cancel")
    await window.dialog.get_by_label("The owner of its content").check()
    await window.confirm(note="Ordered twice", notify="a@example.com, b@example.com")
    await window.shows("aside", "Ordered twice", "2 recipients", "content owner")
    assert await window.buttons("#head") == ["Retry"]
    await window.press("Retry")
    await window.press("Skip")
    await window.confirm(note="Done by hand")
    await window.shows("#status", "Done by hand")
    await window.press("Retry")

    await window.press("Delete")
    await yard.act("cancel", job)
    await window.confirm()
    await window.shows("dialog .form-error", f"Job {job.id} is now canceled")
    await window.page.keyboard.press("Escape")
    await expect(window.dialog).to_be_hidden()

    guarded = await shop.print_labels.enqueue()
    await (await yard.puppet()).take()
    await window.open(f"/jobs/{guarded.id}")
    assert await window.buttons("#head") == ["Delete"]
    await window.press("Delete")
    await window.confirm()
    await yard.wait(guarded, "canceled", reason="deleted")


async def test_filters_live_in_the_address_and_bulk_actions_touch_only_what_they_name(yard, window):
    ours = [await shop.echo.options(tenant="acme").enqueue() for _ in range(4)]
    theirs = await shop.echo.options(tenant="globex").enqueue()
    await window.open("/jobs?limit=2")
    await window.page.get_by_role("link", name="Older jobs").click()
    await expect(window("tbody .id")).to_have_text([f"#{job.id}" for job in (ours[2], ours[1])])

    await window.fill(hours="4")
    await expect(window.page).to_have_url("/jobs?hours=4")
    await window.settle()
    await window("summary").click()
    await window.fill(tenant="acme", since="2020-01-01T09:00")
    await window.press("Apply")
    await expect(window.page).to_have_url(re.compile(r"hours=4&tenant=acme&since=2020-01-01T00%3A00"))
    await expect(window("[name=since]")).to_have_value("2020-01-01T09:00")

    for job in ours[:2]:
        await window.page.get_by_label(f"Select job {job.id}").check()
    await window.press("Skip")
    await window.shows("dialog h2", "Skip 2 selected jobs?")
    await window.confirm(note="Not needed")
    await window.told("Skipped 2 jobs")
    await expect(window.dialog).to_be_hidden()
    await window.press("Cancel")
    await window.shows("dialog h2", "Cancel 2 matching jobs?")
    await window.confirm()
    await window.told("Canceled 2 jobs")
    assert await yard.facts([*ours, theirs], "state") == [*["skipped"] * 2, *["canceled"] * 2, "waiting"]

    await window.page.get_by_role("link", name="Skipped").click()
    await expect(window("tbody tr")).to_have_count(2)
    await window.press("Delete")
    await window.told("No matching job is in a state that allows this")
    await window.page.get_by_label("Select all").check()
    await window.press("Retry")
    await window.confirm()
    await window.shows("main", "No job matches")
    assert await yard.facts(ours, "state") == [*["waiting"] * 2, *["canceled"] * 2]


async def test_queues_are_made_paused_limited_and_deleted(yard, browser, window):
    browser.expected_failures.add("409")
    await window.open("/queues")
    await window.press("New queue")
    await window.dialog.get_by_label("A failed job blocks its lane").check()
    await window.confirm(name="exports", rate_limit="0")
    await window.shows("[id='queue-shop/exports']", "On failure or timeout", "0 an hour")
    first, second = [await shop.echo.options(queue="exports", key="a/b c").enqueue() for _ in range(2)]

    await window.open(f"/jobs/{first.id}")
    await window.press("Change the lane's limit")
    await window.confirm(rate_limit="60")
    await yard.wait(first, "waiting", reason="no_server")

    await window.open("/apps/shop/queues/exports")
    await window.press("Pause")
    await window.confirm(**{"for": "2h", "note": "Audit"})
    await window.shows(".notice", "admin paused this queue", "Audit")
    await window.press("Resume")
    await window.press("Delete")
    await window.confirm()
    await window.shows("dialog .form-error", "exports")
    await window.press("Go back", within="dialog")

    await window.page.get_by_role("link", name="a/b c").click()
    await window.press("Change rate limit")
    await window.confirm(rate_limit="")
    await window.shows("#head", "0 an hour")
    await window.press("Pause", within=f"#job-{second.id}")
    await window.shows(f"#job-{second.id}", "Paused 30")
    for job, label in ((first, "Skip"), (second, "Delete")):
        await window.press(label, within=f"#job-{job.id}")
        await window.confirm()
    await window.shows("main", "This lane is empty")
    assert await yard.facts([first, second], "queue_state") == [1050, 1150]

    await window.open("/apps/shop/queues/exports")
    await window.press("Delete")
    await window.confirm()
    await window.told("Deleted the queue exports")
    await expect(window("main")).not_to_contain_text("exports")


async def test_settings_are_saved_whole_with_errors_at_their_field(yard, browser, window):
    browser.expected_failures |= {"412", "422"}

    async def overrides(path="/types/echo"):
        return (await yard.get(f"/apps/shop{path}"))["overrides"]

    await window.open("/apps/shop/types/echo/settings")
    await window.fill(attempts="3", timeout="15:00", cancelable="off", slots="auto")
    await window.press("Save")
    await window.shows("#timeout .field-error", "is ambiguous")
    await expect(window("[name=timeout]")).to_be_focused()
    assert await overrides() == {}
    await window.fill(timeout="15m")
    await window.press("Save")
    await window.shows("#timeout .in-force", "15 min")
    assert await overrides() == {"attempts": 3, "timeout": "00:15:00", "cancelable": False, "slots": "auto"}
    await window.fill(attempts="", cancelable="")
    await window.press("Save")
    await window.shows("#attempts .in-force", "10")
    assert await overrides() == {"timeout": "00:15:00", "slots": "auto"}

    await yard.override("types/echo", priority=1)
    await window.fill(priority="2")
    await window.press("Save")
    await window.shows("main .form-error", "Someone else has changed this")
    await window.page.reload()
    await window.press("Restore defaults")
    await window.confirm()
    await window.shows("#priority .in-force", "50")
    assert await overrides() == {}

    for path, typed, saved in (
        ("", {"notify": "a@example.com, b@example.com"}, {"notify": ["a@example.com", "b@example.com"]}),
        ("/queues/mail", {"rate_limit": "0"}, {"rate_limit": 0}),
    ):
        await window.open(f"/apps/shop{path}/settings")
        await window.fill(**typed)
        await window.press("Save")
        await window.told("Saved the settings")
        assert await overrides(path) == saved


async def test_a_task_is_made_changed_run_and_deleted_without_losing_a_digit(yard, browser, window):
    browser.expected_failures |= {"400", "422"}
    big, path = 2**63 + 1, "/apps/shop/tasks/sum"
    await window.open("/tasks")
    await window.page.get_by_role("link", name="New task").click()
    await window.fill(name="sum", type="add", args='{"a": 1', cron="0 9 1 1 *", timezone="Europe/Berlin")
    await window.shows("#preview", "Europe/Berlin", "17:00")
    for fields, cause in (
        ({}, "not JSON"),
        ({"args": '{"a": "1"}'}, "integer"),
        ({"args": f'{{"a": {big}}}', "cron": "0 9"}, "five"),
    ):
        await window.fill(**fields)
        await window.press("Create task")
        await window.shows(f"[name={'cron' if 'cron' in fields else 'args'}] + .field-error", cause)
    await window.fill(cron="0 9 1 1 *", **{"content.name": "Totals", "content.owner": "finance"})
    await window.press("Create task")
    await window.told("Created the task")

    await window.page.get_by_role("link", name="Edit").click()
    await expect(window("[name=args]")).to_have_value(re.compile(str(big)))
    await window.fill(title="Yearly sum", **{"content.project": "Books"})
    await window.press("Save")
    await window.shows("#facts", "Totals", "finance", "Books", "Europe/Berlin")
    await window.press("Disable")
    await window.shows("h1", "Disabled")
    await window.press("Enable")
    await window.press("Run now")
    await window.shows("#facts", "Current run")
    [run] = await yard.runs("sum", "shop")
    assert (run["args"], (await yard.get(path))["title"]) == ({"a": big}, "Yearly sum")
    await window.press("Delete")
    await window.confirm()
    await expect(window.page).to_have_url("/tasks")
    assert (await yard.call("GET", path))[0] == 404

    await window.open("/apps/system/tasks/delete_old_jobs")
    await window.press("Enable")
    await window.shows("h1", "Active")
    assert (await yard.get("/apps/system/tasks/delete_old_jobs"))["overrides"] == {}


async def test_a_token_is_shown_once_and_its_revocation_is_audited(yard, window):
    await window.open("/tokens")
    await window.shows("#token-admin", "Set by JOBYARD_ADMIN_TOKEN")
    assert await window.buttons("#token-admin") == []
    await window.press("New token")
    await window.confirm(
        name="ci", role="viewer", apps="shop, system", tenants="Acme, Inc.", expires_at="2099-01-01T09:00"
    )
    secret = await window("#secret").input_value()
    await window.press("Copy", within="dialog")
    await window.told("Copied")
    await window.confirm()
    await until(lambda: window.page.evaluate("!document.getElementById('secret')"))
    [made] = [each for each in (await yard.get("/tokens"))["items"] if each["name"] == "ci"]
    wanted = {"apps": ["shop", "system"], "tenants": ["Acme, Inc."], "expires_at": "2099-01-01T00:00:00Z"}
    assert wanted.items() <= made.items()
    assert (await yard.call("GET", "/overview", token=secret))[0] == 200

    await window.press("Revoke", within="#token-ci")
    await window.confirm()
    await expect(window("#token-ci")).to_have_count(0)
    await window.open("/audit?kind=token&name=ci")
    await expect(window("tbody .name")).to_have_text(["Revoke token", "Create token"])


async def test_a_refusal_is_told_though_the_dialog_was_left_and_a_busy_button_stays_busy(
    yard, browser, window
):
    browser.expected_failures.add("409")
    job, requests = await shop.echo.enqueue(), []
    await window.page.route("**/api/v1/jobs/*/*", lambda request: requests.append(request))
    await window.open(f"/jobs/{job.id}")
    await window.press("Pause")
    await yard.ok("PATCH", f"/jobs/{job.id}", {"priority": 97})
    await window.shows("aside", "Priority97")
    await expect(window("main [aria-busy]")).to_have_text("Pause")

    await window.button("Skip").click()
    await window.confirm()
    await until(lambda: len(requests) == 2)
    await window.page.keyboard.press("Escape")
    await expect(window.dialog).to_be_hidden()
    await yard.act("cancel", job)
    await requests[1].continue_()
    await window.shows("#toasts .bad", "canceled")
    await requests[0].continue_()
    await expect(window("main [aria-busy]")).to_have_count(0)


async def test_a_tenants_operator_finds_tunes_and_clears_its_own_lane_and_sees_no_other(yard, browser):
    await yard.override("queues/ledger", per_tenant=True)
    jobs = [await shop.post.options(tenant=each).enqueue(9) for each in ("acme", "globex", "acme", "globex")]
    server = await yard.puppet()
    await server.finish(*await server.claim(), kind="fail")
    window, _ = await browser.as_role("operator", tenants=["acme"])
    await window.open("/apps/shop/queues/ledger")
    assert "globex" not in await window.page.content()
    await window("#lanes a.name").first.click()
    await window.shows("#head", "Tenant acme", "2 jobs in line")
    await window.press("Change rate limit")
    await window.confirm(rate_limit="1000000")
    await window.shows("#head", "1,000,000 an hour")
    await window.press("Retry", f"#job-{jobs[0].id}")
    await window.told("Retried")
    assert [(await server.run()).job_id for _ in range(2)] == [jobs[0].id, jobs[2].id]
