"""Forms, dialogs and filters, as two admins and a careless hand use them."""

import re

import pytest
from playwright.async_api import expect

from jobyard import App
from tests.support import shop
from tests.support.yard import ADMIN_TOKEN

pytestmark = pytest.mark.asyncio(loop_scope="session")

TASK = "/apps/shop/tasks/sum"


async def test_a_form_never_undoes_what_someone_else_has_saved(yard, browser, window):
    browser.expected_failures |= {"412", "422", "400"}
    await yard.ok(
        "POST", "/apps/shop/tasks", {"name": "sum", "type": "add", "args": {"a": 1}, "cron": "@yearly"}
    )
    await window.open(f"{TASK}/edit")
    await window.fill(args='{"a": 2}')
    await window.press("Save")
    await window.told("Saved the task")
    await yard.ok("PATCH", TASK, {"args": {"a": 3}})
    await window.page.go_back()
    await expect(window("[name=args]")).to_have_value(re.compile("3"))

    await window.fill(title="Mine", every="5m")
    await window.press("Save")
    await window.refused_at("every", "or cron, not both")
    await yard.ok("PATCH", TASK, {"description": "Theirs"})
    await window.fill(cron="")
    await window.press("Save")
    await window.shows("main .form-error", '"Description" is now Theirs')
    await window.button("Save").dblclick()
    await window.told("Saved the task")
    task = await yard.get(TASK)
    assert (task["args"], task["title"], task["description"], task["schedule"]) == (
        {"a": 3}, "Mine", "Theirs", "Every 5 min"
    )  # fmt: skip

    await window.open("/audit?q=SU")
    await expect(window(".changes").filter(has_text="arguments changed")).to_have_count(2)


async def test_a_dialog_acts_only_on_what_it_has_described(yard, browser, window):
    browser.expected_failures |= {"409", "412"}
    queue, lane = "/apps/shop/queues/mail", "/apps/shop/queues/mail/lanes"
    await yard.override("queues/mail", rate_limit=60)
    await window.open(f"{queue}?key=new")
    await window.shows("#lane-new", "60 an hour from the queue")
    await window.press("Change rate limit")
    await window.confirm()
    await window.told("Nothing was changed")
    assert (await yard.get(lane))["items"] == []
    await window.press("Change rate limit")
    await yard.ok("PATCH", lane, {"rate_limit": 5}, key="new")
    await window.confirm(rate_limit="7")
    await window.shows("dialog", "changed to 5 an hour", "a limit of its own: 5 an hour")
    await window.confirm()
    await window.shows("#lane-new", "7 an hour")

    await window.press("Pause", within="#head")
    await yard.ok("POST", f"{queue}/pause", {"note": "Audit"})
    await window.confirm(**{"for": "3s"})
    await window.shows("dialog .form-error", "paused by admin until someone resumes it", "Audit")
    await expect(window("[name=for]")).to_have_value("3s")
    assert (await yard.get(queue))["pause"]["until"] is None

    job = await shop.echo.enqueue()
    await window.open(f"/jobs/{job.id}")
    await window.button("Pause", within="#head").dblclick(delay=150)
    await window.press("Change priority")
    await yard.ok("PATCH", f"/jobs/{job.id}", {"priority": 9})
    await window.confirm(priority="80")
    await window.shows("dialog .form-error", "changed to 9")
    await window.press("Go back", within="dialog")
    await window.press("Delete")
    await window.shows("dialog .advice", "It does not run")
    await yard.act("resume", job)
    await (await yard.puppet()).take()
    await window.confirm()
    await window.shows("dialog", "is now running", "Its handler is not stopped")
    assert await yard.facts([job], "state", "priority") == [("running", 9)]


async def test_a_bulk_action_takes_the_filter_that_is_shown_and_the_jobs_that_it_counted(
    yard, browser, window
):
    browser.expected_failures.add("409")
    acme = shop.echo.options(tenant="acme")
    counted, other = [await acme.enqueue() for _ in range(3)], await shop.add.enqueue(1)
    await window.open("/jobs?tenant=acme")
    await window.fill(type="add")
    await window.shows("main", "No job matches")
    await window.page.go_back()
    await expect(window("tbody tr")).to_have_count(3)
    await expect(window("[name=type]")).to_have_value("")
    await window.fill(tenant="globex")
    await window.press("Cancel")
    await window.told("not applied yet")
    await window.fill(tenant="acme")

    await window.press("Cancel")
    await window.shows("dialog", "Cancel 3 matching jobs?", "Filter: tenant acme.", "States: 3 waiting.")
    await yard.sql("DELETE FROM jobyard.dry_runs")
    await window.confirm(note="Wrong month")
    await window.shows("dialog .form-error", "too old")
    later = [await acme.enqueue() for _ in range(4)]
    await (await yard.puppet()).take()
    await window.confirm()
    await window.told("Canceled 2 jobs")
    await window.told("1 job could not be changed")
    assert await yard.facts([*counted, other, *later], "state") == [
        "running",
        *["canceled"] * 2,
        *["waiting"] * 5,
    ]

    await window.open("/jobs")
    await window.fill(q=f"#{counted[1].id}")
    await window.page.keyboard.press("Enter")
    await window(f"#job-{counted[1].id} a.name").click()
    await window.press("Retry")
    await window.shows("#actions", "Canceled by admin", "Wrong month", "Retried by admin")


async def test_a_wrong_value_gets_plain_words_beside_its_field(yard, browser, window):
    browser.expected_failures |= {"409", "422"}
    job = await shop.echo.enqueue()
    await yard.ok("POST", "/apps/shop/tasks", {"name": "sum", "type": "echo"})
    whole_number = "Give a whole number"
    for path, label, cases in (
        ("/apps/shop/new-task", None, [
            ({"name": "sum"}, "type", "This is required"),
            ({"type": "add", "args": '{"a": null}'}, "args", "give an integer, not null"),
            ({"args": '{"a": 1}'}, "name", 'has a task named "sum"'),
        ]),
        ("/queues", "New queue", [
            ({"name": "mail"}, "name", 'has a queue named "mail"'),
            ({"name": "post", "rate_limit": "1.5"}, "rate_limit", whole_number),
        ]),
        ("/apps/shop/queues/mail/lane", "Change rate limit", [
            ({"rate_limit": "abc"}, "rate_limit", whole_number),
        ]),
        ("/apps/shop/queues/mail", "Pause", [
            ({"for": "0"}, "for", "above 0"),
            ({"for": "1h", "note": "x" * 2001}, "note", "This is too long"),
        ]),
        (f"/jobs/{job.id}", "Change priority", [({"priority": "1.5"}, "priority", whole_number)]),
        (f"/jobs/{job.id}", "Cancel", [({"notify": "a@example.com"}, "notify", "No mail server")]),
        ("/tokens", "New token", [
            ({"name": "ci", "expires_at": "2001-01-01T09:00"}, "expires_at", "has passed"),
            ({"expires_at": "", "apps": "shpo"}, "apps", 'the nearest is "shop"'),
            ({"apps": "", "name": "admin"}, "name", "JOBYARD_ADMIN_TOKEN"),
        ]),
    ):  # fmt: skip
        await window.open(path)
        if label:
            await window.press(label)
        for typed, field, words in cases:
            await window.settle()
            await window.fill("dialog" if label else "main", **typed)
            await window("dialog [type=submit]" if label else ".savebar .primary").click()
            await window.refused_at(field, words)

    # A token of a name that has been used, with Enter pressed once too often.
    earlier = (await yard.ok("POST", "/tokens", {"name": "ci", "role": "user"}))["token"]
    await yard.ok("POST", "/jobs", {"app": "shop", "type": "echo"}, token=earlier)
    await yard.ok("DELETE", "/tokens/ci")
    await window.fill("dialog", name="ci")
    await window.page.keyboard.press("Enter")
    await window.shows("dialog", 'An earlier token was also named "ci"')
    await window.page.keyboard.press("Enter")
    await window.shows("#token-ci", "User")
    assert (await yard.call("GET", "/jobs", token=await window("#secret").input_value()))[0] == 200


async def test_a_task_from_code_has_its_settings_in_one_place(yard, browser, window):
    browser.expected_failures.add("409")
    app = App("office")
    app.task(name="sync", timeout="5m")(shop.echo.handler)
    app.queue("unused")
    await yard.register(app)
    status, problem = await yard.call("PATCH", "/apps/office/types/sync/settings", {"timeout": "1h"})
    assert (status, problem["field"]) == (422, "timeout")
    await window.open("/apps/office/types/sync/settings")
    await expect(window("[name=timeout], [name=attempts]")).to_have_count(0)
    await window.page.get_by_role("link", name="Settings of the task").click()
    await window.shows("#retention .in-force", "30 days")
    await window.fill(timeout="90m")
    await window.press("Save")
    await window.shows("#timeout .in-force", "1 h 30 min")
    await window.open("/apps/office")
    await window.shows("#type-sync", "1 h 30 min")

    await window.open("/apps/office/queues/unused")
    await window.press("Delete")
    await window.confirm()
    await window.shows("dialog .form-error", "the app's code declares it")


async def test_tabs_follow_the_browsers_session_and_keep_what_was_typed(yard, browser, window):
    browser.expected_failures.add("401")
    ada = (await yard.ok("POST", "/tokens", {"name": "ada ü", "role": "admin"}))["token"]
    await window.open("/apps/shop/types/echo/settings")
    await window.fill(attempts="4")
    idle, other = [await browser.tab_in(window.page.context) for _ in range(2)]
    await idle.open("/apps")
    await other.open(f"/sign-in?token={ada}")
    assert await yard.sql("SELECT count(*) FROM jobyard.sessions") == 1
    for tab in (idle, window):
        await tab.page.bring_to_front()
        await tab.shows(".who strong", "ada ü")
    # Even a tab that has not heard of the change cannot act under the wrong name.
    headers = {"X-Jobyard-Dashboard": "1", "X-Jobyard-Signed-In-As": "admin"}
    send = (
        "headers => fetch('/api/v1/apps/shop/types/add/pause', {method: 'POST', headers}).then(r => r.status)"
    )
    assert await window.page.evaluate(send, headers) == 401

    await other.page.bring_to_front()
    await other.press("Sign out", within=".session")
    await other.shows("h1", "Sign in")
    await window.page.bring_to_front()
    await window.press("Save")
    await window.shows("main .form-error", "Your session has ended", "Sign in again")
    await idle.page.bring_to_front()
    await idle.shows("h1", "Sign in")
    await other.open(f"/sign-in?token={ADMIN_TOKEN}")
    await idle.shows("h1", "Settings")
    await window.page.bring_to_front()
    await window.shows(".who strong", "admin")
    await window.press("Save")
    await window.shows("#attempts .in-force", "4")
