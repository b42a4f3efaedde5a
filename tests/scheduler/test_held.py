"""A job with on_lost="hold" whose server is lost."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import shop
from tests.support.waiting import until

SYNC = "/apps/office/tasks/sync"


@pytest.mark.parametrize("first", ["lost", "timeout"])
async def test_a_held_run_outlasts_its_run_timeout_until_its_server_returns(yard, first):
    app, server = await yard.with_task(every=0, on_lost="hold")
    lease = await server.take()
    if first == "lost":
        await server.crash()
        await yard.wait(lease.job_id, "waiting", reason="unknown")
    await yard.ok("PATCH", f"{SYNC}/settings", {"run_timeout": "1ms"})
    if first == "timeout":
        await until(lambda: lease.token in server.stops)
        await server.crash()

    async def is_not_running():
        return (await yard.job(lease.job_id))["state"] != "running"

    await until(is_not_running)
    assert await (await yard.puppet(app)).claim() == []
    assert [(run["state"], run["reason"]) for run in await yard.runs()] == [("waiting", "unknown")]
    await server.finish(lease)
    await yard.wait(lease.job_id, "completed")
    await until(lambda: yard.sql("SELECT count(*) > 1 FROM jobyard.jobs"))


@pytest.mark.parametrize("limit", ["concurrency", "tenant_concurrency"])
async def test_a_held_job_keeps_its_place_under_a_limit_and_those_that_wait_name_it(yard, limit):
    await yard.override("types/transfer", **{limit: 1})
    held, lost = await shop.transfer.options(tenant="acme").enqueue(), await yard.puppet()
    await lost.take()
    await lost.crash()
    await yard.wait(held, "waiting", reason="unknown")
    same, other = [await shop.transfer.options(tenant=each).enqueue() for each in ("acme", "globex")]
    server = await yard.puppet()
    assert await server.claim_ids() == ([] if limit == "concurrency" else [other.id])
    why = await yard.get(f"/jobs/{same.id}/explain")
    assert (why["reason"], why["blocked_by"], why["expected_start"]) == ("concurrency_limit", [held.id], None)
    assert f"Job {held.id} was on a server that was lost" in why["message"]
    globex = await yard.ok("POST", "/tokens", {"name": "globex", "role": "viewer", "tenants": ["globex"]})
    why = await yard.get(f"/jobs/{other.id}/explain", token=globex["token"])
    assert why["blocked_by"] == []
    assert ("Another job was on a server" in why["message"]) == (limit == "concurrency")
    await yard.act("skip", held)
    assert len(await server.claim()) == 1


async def test_a_held_job_still_ends_at_its_own_deadline(yard):
    held = await shop.transfer.options(deadline=datetime.now(UTC) + timedelta(hours=1)).enqueue()
    lost = await yard.puppet()
    await lost.take()
    await lost.crash()
    await yard.wait(held, "waiting", reason="unknown")
    await yard.sql("UPDATE jobyard.jobs SET deadline = now()")
    await yard.ok("PATCH", "/apps/system/tasks/abort_overdue_jobs/settings", {"enabled": True})
    await yard.wait(held, "timed_out", reason="deadline")
