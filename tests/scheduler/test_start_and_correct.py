"""Starting a waiting job now, and correcting a job's arguments."""

import asyncio
import json

import pytest

from jobyard import App, Conflict
from tests.support import shop


@pytest.mark.parametrize("route", ["nats", "http"])
async def test_start_now_ends_the_wait_of_a_scheduled_retrying_or_snoozed_job(yard, route, monkeypatch):
    if route == "http":
        monkeypatch.delenv("JOBYARD_NATS_URL")
    app = App("mill")
    grind = app.job(name="grind", backoff="1h")(shop.echo.handler)
    await yard.register(app)
    server, job = await yard.puppet(app), await grind.options(delay="1h").enqueue()
    for outcome in ({"kind": "error"}, {"kind": "snooze", "delay": "1h"}):
        assert await server.claim() == []
        await job.start_now()
        await server.run(**outcome)
    assert await server.offer(1) == []
    await asyncio.to_thread(job.start_now_sync)
    [lease] = await server.served()
    assert (lease.attempt, (await yard.job(job))["queue_seconds"] < 60) == (2, True)
    with pytest.raises(Conflict, match=r"cannot start: job \d+ is running"):
        await job.start_now()
    assert [each["action"] for each in (await yard.job(job))["actions"]] == ["start"] * 3


async def test_jobs_that_are_started_in_bulk_keep_their_order_limits_and_lanes(yard):
    await yard.override("types/add", concurrency=0)
    await yard.ok("POST", "/apps/shop/queues", {"name": "slow", "rate_limit": 1})
    server = await yard.puppet(slots=2_000)
    await shop.echo.options(queue="slow").enqueue()
    await server.run()
    later = shop.echo.options(delay="1h")
    held = [
        await shop.add.options(delay="1h").enqueue(1),
        await later.options(queue="slow").enqueue(),
        await later.options(queue="slow").enqueue(),
        paused := await later.enqueue(),
        await later.options(depends_on=[paused]).enqueue(),
    ]
    await yard.act("pause", paused)
    await shop.app.enqueue_many(later.prepare() for _ in range(1_100))
    body = {"action": "start", "filter": {"app": "shop"}}
    assert [(await yard.ok("POST", "/jobs/bulk", body))["count"] for _ in range(2)] == [1_105, 0]
    started = await server.claim_ids() + await server.claim_ids()
    assert (len(started), started) == (1_100, sorted(started))
    reasons = ["concurrency_limit", "rate_limit", "queue", "paused", "dependency"]
    assert await yard.facts(held, "reason") == reasons
    await yard.act("resume", paused)
    assert await server.claim_ids() == [paused.id]


async def test_corrected_arguments_reach_the_handler_and_no_record_holds_them(yard):
    server, big = await yard.puppet(), 2**70 + 1
    failed = await shop.add.options(queue="ledger", key="7").enqueue(1, 2)
    await server.run("fail")
    path, shown = f"/jobs/{failed.id}", await yard.job(failed)
    for body, cause in (
        ({"args": {"a": "one"}}, 'a: give an integer, not "one"'),
        ({"args": {"a": 1, "bb": 2}}, 'unknown argument "bb"'),
        ({"args": [1]}, "give an object"),
        ({"args": None}, "give an object"),
        ({"args": {"a": 1}, "key": "8"}, "key"),
        ({}, "give priority, args or both"),
    ):
        status, problem = await yard.call("PATCH", path, body)
        assert (status, cause in problem["detail"]) == (422, True), problem
    assert (await yard.call("PATCH", path, {"args": {"a": 5}, "priority": 1}))[0] == 409
    job = await yard.ok("PATCH", path, {"args": {"a": big, "b": 2}}, if_args=shown["args_checksum"])
    assert (job["state"], job["key"], job["blocking"]) == ("failed", "7", True)
    assert (await yard.call("PATCH", path, {"args": {"a": 6}}, if_args=shown["args_checksum"]))[0] == 409
    await failed.retry()
    lease = await server.take()
    assert json.loads(bytes(lease.args)) == {"a": big, "b": 2}
    assert (await yard.call("PATCH", path, {"args": {"a": 7}}))[0] == 409
    await server.finish(lease)
    [record] = [each for each in (await yard.get("/audit"))["items"] if each["action"] == "set_args"]
    assert (record["after"]["changed_args"], str(big) in str(record)) == (["a"], False)


async def test_waiting_jobs_whose_arguments_have_grown_still_fit_in_their_messages(yard):
    jobs, server = [await shop.echo.enqueue() for _ in range(9)], await yard.puppet()
    # The scheduler reads ahead of these claims.
    for _ in range(3):
        await server.run()
    for job in jobs[3:]:
        await yard.ok("PATCH", f"/jobs/{job.id}", {"args": {"value": "x" * 250_000}})
    leases = await server.claim() + await server.claim()
    assert [len(lease.args) > 250_000 for lease in leases] == [True] * 6
