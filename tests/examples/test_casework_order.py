"""How casework uses pollers, lanes, slots, dependencies and a shared limit."""

import gzip
from random import Random

from casework import app, cases, exports, generate, tenants
from casework.database import write
from jobyard.testing import TestContext
from tests.examples.office import PAST, add, add_document, poll, run, subjects


def settings(kind):
    return {each.name: each.defaults for each in app.declaration().definitions if each.kind == kind}


async def test_an_export_script_compresses_the_tenants_documents_and_says_so(data):
    add("scripts", script="export", run_at=PAST)
    add_document(b"ours")
    add_document(b"theirs", "other")
    await run(tenants.maintenance_scripts)
    assert [gzip.decompress(path.read_bytes()) for path in data.glob("exports/*/*")] == [b"ours"]
    assert subjects("admin") == ["Your export is ready"]


async def test_a_task_that_enqueues_what_it_finds_is_a_poller(data):
    generate.add_history(Random(0))
    add("work_items", remind_at=PAST, escalate_at=PAST)
    await write(
        "UPDATE cases SET remind_at = 1, escalate_at = 1, answer_by = 1",
        "UPDATE scripts SET run_at = 1",
        "UPDATE instances SET start_at = 1",
    )
    tasks = settings("task")
    # This one also cancels jobs, which takes the services.
    assert tasks.pop("delete_expired_tenants")["slots"] == 0
    for name, task in tasks.items():
        assert bool(await poll(app.types[name])) == (task.get("slots") == 0), name


def test_sending_and_reading_mail_share_a_limit():
    limited = {name for name, each in settings("type").items() if each.get("limit") == "mail_server"}
    assert limited == {"send_notification", "read_inbox"}


async def test_a_cases_jobs_wait_in_its_own_lane(data, yard):
    await yard.register(app)
    add("cases", remind_at=PAST, escalate_at=PAST)
    add("cases", escalate_at=PAST)
    await cases.case_reminders(TestContext())
    await cases.case_deadlines(TestContext())
    lanes = (await yard.get("/apps/casework/queues/cases/lanes"))["items"]
    assert {lane["key"]: lane["length"] for lane in lanes} == {"1": 2, "2": 1}


async def test_an_export_that_is_requested_twice_is_announced_once_and_only_after_it_is_made(yard):
    await yard.register(app)
    for _ in range(2):
        await exports.request_export("acme", request=7)
    announcement, export = (await yard.get("/jobs", tenant="acme"))["items"]
    await yard.wait(announcement["id"], "waiting", reason="dependency", depends_on=[export["id"]])
