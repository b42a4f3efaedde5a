"""What each task of the group `scheduled` does to the data."""

import pytest

from casework import app, cases, mail, tenants, work_items, workflows
from casework.database import write
from casework.folders import tenant_folder
from jobyard import Fail
from jobyard.testing import Enqueued, TestContext, recording
from tests.examples.office import FUTURE, PAST, add, add_document, column, perform, poll, run, subjects

pytestmark = pytest.mark.usefixtures("data")


async def test_a_case_past_its_deadline_is_escalated():
    add("cases", title="Lost\nparcel", escalate_at=PAST)
    add("cases", escalate_at=FUTURE)
    add("cases", escalate_at=PAST, state="closed")
    await run(cases.case_deadlines)
    assert column("cases", "priority") == ["high", "normal", "normal"]
    assert subjects("supervisor") == ["Case 1 is overdue: Lost parcel"]


async def test_a_case_that_is_closed_while_its_job_waits_is_left_alone():
    add("cases", escalate_at=PAST)
    jobs = await poll(cases.case_deadlines)
    await write("UPDATE cases SET state = 'closed'")
    await perform(jobs)
    assert (column("cases", "priority"), subjects("supervisor")) == (["normal"], [])


async def test_each_reminder_of_a_case_reaches_its_own_tenant_once():
    add("cases", title="Refund", remind_at=PAST, tenant="other")
    add("cases", remind_at=FUTURE)
    await run(cases.case_reminders)
    assert (subjects("owner", "other"), subjects("owner")) == (["Reminder of case 1: Refund"], [])
    await write("UPDATE cases SET remind_at = :now WHERE id = 1")
    await run(cases.case_reminders)
    assert len(subjects("owner", "other")) == 2


async def test_a_case_without_an_answer_in_time_is_flagged():
    add("cases", answer_by=PAST)
    add("cases", answer_by=PAST, state="answered")
    add("cases", answer_by=FUTURE)
    await run(cases.case_violations)
    assert column("cases", "violated") == [True, False, False]
    assert subjects("supervisor") == ["Case 1 was not answered in time"]


async def test_mail_in_a_connected_inbox_opens_a_case():
    add("mailboxes")
    add("mailboxes", tenant="other", connected=False)
    for tenant in ("acme", "other"):
        mail.deliver(tenant, "inbox", "1", "Größe falsch", "Too small")
    await run(mail.mail_sync)
    assert column("cases", "tenant || ': ' || title || ': ' || body") == ["acme: Größe falsch: Too small\n"]
    assert not list(tenant_folder("mail", "acme").glob("inbox/new/*"))


def test_mail_that_is_read_again_or_is_malformed_still_opens_one_case():
    mail.deliver("acme", "inbox", "1", "Hello")
    for _ in range(2):
        (tenant_folder("mail", "acme") / "inbox/new/2").write_bytes(
            b"Subject: \xff\xfe\nContent-Type: text/plain; charset=unheard-of\n\n\xff"
        )
        mail.read_inbox(TestContext(), "acme")
    assert column("cases", "mail_key") == ["1", "2"]


async def test_an_expired_tenant_loses_its_waiting_jobs_and_then_its_data(yard):
    await yard.register(app)
    await write("UPDATE tenants SET expires_at = :past WHERE tenant = 'acme'", past=PAST)
    waiting = {}
    for tenant in ("acme", "other"):
        add("cases", tenant=tenant)
        waiting[tenant] = await mail.read_inbox.options(tenant=tenant).enqueue(tenant)
        add_document(b"text", tenant)
    assert await tenants.delete_expired_tenants(TestContext()) == 1
    await yard.wait(waiting["acme"], "canceled")
    await yard.wait(waiting["other"], "waiting")
    [deletion] = (await yard.get("/jobs", type="delete_tenant"))["items"]
    deletion = await yard.wait(deletion["id"], "waiting", tenant=None)
    tenants.delete_tenant(TestContext(), **deletion["args"])
    assert column("tenants", "tenant") == column("cases", "tenant") == ["other"]
    assert [folder.name for folder in tenant_folder("files", "acme").parent.iterdir()] == ["other"]


async def test_a_tenant_that_renews_while_its_deletion_waits_is_kept():
    add("tenants", tenant="renewed", state="expired", expires_at=FUTURE)
    add_document(b"text", "renewed")
    await perform([Enqueued("delete_tenant", {"tenant": "renewed"}, {})])
    assert column("tenants", "state") == ["active"] * 3
    assert tenant_folder("files", "renewed").exists()


@pytest.mark.parametrize("name", ["..", ""])
def test_a_deletion_never_leaves_a_tenants_own_folders(name):
    add_document(b"text")
    with pytest.raises(Fail):
        tenants.delete_tenant(TestContext(), name)
    assert tenant_folder("files", "acme").exists()


async def test_a_tenant_follows_each_release_of_its_package():
    add("packages", package="standard", version=2, released_at=PAST)
    await write("UPDATE tenants SET package = 'standard' WHERE tenant = 'acme'")
    await run(tenants.tenant_upgrades)
    assert column("tenants", "version") == [2, 1]
    await write("UPDATE packages SET version = 3, released_at = :now")
    await run(tenants.tenant_upgrades)
    assert column("tenants", "version") == [3, 1]
    assert subjects("admin") == 2 * ["Your package has been upgraded"] + 2 * [
        "Your package is about to be upgraded"
    ]
    ctx = TestContext(signals={"postpone": 2})
    with recording(app):
        await tenants.upgrade_tenant(ctx, "acme", PAST)
    assert [call.name for call in ctx.calls[2:5]] == ["postpone", "postponed", "back-up"]


async def test_a_script_that_is_due_runs_for_its_tenant_and_comes_due_again():
    for tenant, run_at in ("acme", PAST), ("other", FUTURE):
        add("scripts", tenant=tenant, script="close_answered_cases", run_at=run_at)
        add("cases", tenant=tenant, state="answered")
    await run(tenants.maintenance_scripts)
    assert column("cases", "state") == ["closed", "answered"]
    assert column("scripts", "run_at")[0] >= FUTURE


async def test_reports_follow_the_instances_and_outlive_them():
    add("instances")
    await run(workflows.replicate_workflow_data)
    assert column("instance_reports", "state") == ["planned"]
    await write("UPDATE instances SET state = 'finished'")
    await run(workflows.replicate_workflow_data)
    await write("DELETE FROM instances")
    assert column("instance_reports", "state") == ["finished"]


async def test_a_workflow_starts_when_planned_and_goes_through_its_steps():
    add("instances", start_at=PAST)
    add("instances", start_at=FUTURE)
    await run(workflows.scheduled_workflows)
    for count in (1, 2, 3):
        await run(workflows.scheduled_workflows)
        assert column("work_items", "role") == ["intake", "specialist", "approver"][:count]
        await write("UPDATE work_items SET state = 'done', finished_at = :now")
    await run(workflows.scheduled_workflows)
    assert column("instances", "state") == ["finished", "planned"]


async def test_an_overdue_work_item_goes_to_a_supervisor():
    add("work_items", escalate_at=PAST)
    add("work_items", escalate_at=FUTURE)
    add("work_items", escalate_at=PAST, state="done")
    await run(work_items.work_item_deadlines)
    assert column("work_items", "role") == ["supervisor", "intake", "intake"]


async def test_the_holder_of_a_work_item_is_reminded():
    add("work_items", remind_at=PAST, role="approver")
    add("work_items", remind_at=FUTURE, role="approver")
    await run(work_items.work_item_reminders)
    assert subjects("approver") == ["Work item 1 is waiting for you"]
