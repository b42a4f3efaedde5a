import gzip
import json
import signal
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from jobyard_server.runtime.probes import serving
from tests.manual.pages import Page
from tests.support import workshop
from tests.support.processes import ROOT, free_port


def heard(yard, job):
    return [each for each in map(json.loads, yard.marks("failures")) if each["id"] == getattr(job, "id", job)]


@pytest.mark.parametrize(
    ("job_type", "is_async"),
    [(workshop.go_wrong, ""), (workshop.go_wrong_plain, "1")],
    ids=["a coroutine and a plain hook", "a plain def and an async hook"],
)
async def test_the_hook_hears_once_of_each_failed_attempt_and_of_nothing_else(yard, job_type, is_async):
    await workshop.start(yard, "--slots", 3, WORKSHOP_HEARS_ASYNC=is_async)
    expected = {
        "fine": ("completed", "", []),
        "skip": ("skipped", "", []),
        "error": ("failed", "ValueError('no')", [False, True]),
        "fail": ("failed", "Fail('no')", [True]),
        "result": ("failed", "Invalid('the result", [True]),
        "slow": ("timed_out", "TimeoutError('it ran past its timeout", [False, True]),
    } | ({"die": ("failed", "ChildProcessError('its process exited", [False, True])} if is_async else {})
    labeled = job_type.options(labels={"shop": "7"})
    jobs = {
        how: await labeled.options(timeout="50ms" if how == "slow" else 0).enqueue(how) for how in expected
    }
    snoozed = await job_type.enqueue("snooze")
    unfit = await yard.sql("SELECT jobyard.enqueue('workshop', $1, '{\"how\": 1}')", job_type.name)
    for how, (state, error, finals) in expected.items():
        await yard.wait(jobs[how], state)
        assert [each["final"] for each in heard(yard, jobs[how])] == finals, how
        for each in heard(yard, jobs[how]):
            assert each["error"].startswith(error)
            assert (each["args"], each["labels"]) == ({"how": how}, {"shop": "7"})
        assert len((await yard.get(f"/jobs/{jobs[how].id}/log"))["items"]) == len(finals)
    await yard.wait(snoozed, "waiting", reason="scheduled")
    await yard.wait(unfit, "failed")
    assert [(each["args"], each["final"]) for each in heard(yard, unfit)] == [({"how": 1}, True)]

    canceled = await job_type.enqueue("slow")
    overdue = await job_type.options(deadline=datetime.now(UTC) + timedelta(hours=1)).enqueue("slow")
    await yard.wait(overdue, "running")
    await canceled.cancel()
    await yard.sql("UPDATE jobyard.jobs SET deadline = now() WHERE id = $1", overdue.id)
    # It has running jobs in memory.
    await yard.restart_scheduler()
    await yard.ok("PATCH", "/apps/system/tasks/abort_overdue_jobs/settings", {"enabled": True})
    await yard.wait(canceled, "canceled")
    await yard.wait(overdue, "timed_out")
    assert [(each["error"][:12], each["final"]) for each in heard(yard, overdue)] == [("TimeoutError", True)]
    assert heard(yard, snoozed) == heard(yard, canceled) == []


async def test_a_hook_that_raises_dies_or_hangs_changes_no_outcome(yard):
    executor = await workshop.start(yard, "--grace", "0")
    coroutine, plain = workshop.go_wrong, workshop.go_wrong_plain
    cases = [
        (coroutine, "raises"),
        (plain, "raises"),
        (plain, "dies"),
        (coroutine, "hangs"),
        (plain, "hangs"),
    ]
    jobs = [await job_type.options(labels={"hook": how}).enqueue("fail") for job_type, how in cases]
    await yard.marked("failures", len(jobs))
    for job in jobs[:2]:
        await yard.wait(job, "failed")
        assert "ValueError: SECRET" in (await yard.get(f"/jobs/{job.id}/log"))["items"][-1]["message"]
    executor.signal(signal.SIGTERM)
    for job in jobs:
        await yard.wait(job, "failed", error="no", attempt=1)
        assert len(heard(yard, job)) == 1
    assert (executor.output.count("on_failure failed: ValueError"), "SECRET" in executor.output) == (2, False)


HANDLERS = """
import os

@app.job(attempts=2, backoff=0)
async def charge(ctx: Context) -> None:
    raise ValueError("declined")

@app.job(attempts=1)
def render(ctx: Context, dies: bool) -> None:
    os._exit(3) if dies else {}["font"]
"""


async def test_the_manuals_hook_sends_failures_to_sentry(yard):
    events = []

    async def receive(request):
        body = await request.read()
        _, *items = (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body).splitlines()
        events.extend(item for item in map(json.loads, items) if "exception" in item)
        return web.Response()

    sink, port = web.Application(), free_port()
    sink.router.add_post("/api/1/envelope/", receive)
    await yard.enter_async_context(serving(sink, "127.0.0.1", port))
    [block] = [each for each in Page(ROOT / "docs/hooks.md").blocks if each.file == "monitored.py"]
    (yard.folder / block.file).write_text(block.text + HANDLERS)
    dsn = f"http://key@127.0.0.1:{port}/1"
    await yard.executor(target="monitored:app", PYTHONPATH=str(yard.folder), SENTRY_DSN=dsn)
    for type, args in [("charge", {}), ("render", {"dies": False}), ("render", {"dies": True})]:
        job = await yard.ok("POST", "/jobs", {"app": "shop", "type": type, "args": args, "tenant": "acme"})
        await yard.wait(job["id"], "failed")

    def summary(event):
        error = event["exception"]["values"][-1]
        frames = error.get("stacktrace", {}).get("frames", [{}])
        return event["tags"]["job_type"], event["level"], error["type"], frames[-1].get("function")

    assert list(map(summary, events)) == [
        ("charge", "warning", "ValueError", "charge"),
        ("charge", "error", "ValueError", "charge"),
        ("render", "error", "KeyError", "render"),
        ("render", "error", "ChildProcessError", None),
    ]
    assert {event["contexts"]["job"]["tenant"] for event in events} == {"acme"}
