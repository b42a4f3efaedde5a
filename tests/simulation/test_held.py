"""A job with on_lost="hold" whose server is lost."""

from datetime import timedelta

import pytest

from jobyard_scheduler.maintenance.chores import Chores
from tests.support import shop

SYNC = "/apps/office/tasks/sync"


@pytest.mark.parametrize("first", ["lost", "timeout"])
async def test_a_held_run_outlasts_its_run_timeout_until_its_server_returns(world, first):
    app, server = await world.with_task(every=0, on_lost="hold")
    lease = await server.take()
    if first == "lost":
        await server.crash()
        await world.wait(lease.job_id, "waiting", reason="unknown")
    await world.ok("PATCH", f"{SYNC}/settings", {"run_timeout": "1ms"})
    if first == "timeout":
        assert lease.token in server.stops
        await server.crash()
    assert await (await world.puppet(app)).claim() == []
    assert [(run["state"], run["reason"]) for run in await world.runs()] == [("waiting", "unknown")]
    await server.finish(lease)
    await world.wait(lease.job_id, "completed")
    await world.pass_time("1s")
    assert await world.sql("SELECT count(*) > 1 FROM jobyard.jobs")


@pytest.mark.parametrize("limit", ["concurrency", "tenant_concurrency"])
async def test_a_held_job_keeps_its_place_under_a_limit_and_those_that_wait_name_it(world, limit):
    await world.override("type", "transfer", **{limit: 1})
    held, lost = await shop.transfer.options(tenant="acme").enqueue(), await world.puppet()
    await lost.take()
    await lost.crash()
    await world.wait(held, "waiting", reason="unknown")
    same, other = [await shop.transfer.options(tenant=each).enqueue() for each in ("acme", "globex")]
    server = await world.puppet()
    assert await server.claim_ids() == ([] if limit == "concurrency" else [other.id])
    why = await world.get(f"/jobs/{same.id}/explain")
    assert (why["reason"], why["blocked_by"], why["expected_start"]) == ("concurrency_limit", [held.id], None)
    assert f"Job {held.id} was on a server that was lost" in why["message"]
    globex = await world.ok("POST", "/tokens", {"name": "globex", "role": "viewer", "tenants": ["globex"]})
    why = await world.get(f"/jobs/{other.id}/explain", token=globex["token"])
    assert why["blocked_by"] == []
    assert ("Another job was on a server" in why["message"]) == (limit == "concurrency")
    await world.act("skip", held)
    assert len(await server.claim()) == 1


async def test_a_held_job_still_ends_at_its_own_deadline(world):
    held = await shop.transfer.options(deadline=world.now + timedelta(hours=1)).enqueue()
    lost = await world.puppet()
    await lost.take()
    await lost.crash()
    await world.wait(held, "waiting", reason="unknown")
    await world.pass_time("1h")
    await Chores(world.database, world.bus).abort_overdue_jobs(None)
    await world.wait(held, "timed_out", reason="deadline")
