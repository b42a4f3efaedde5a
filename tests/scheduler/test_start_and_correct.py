"""Starting a waiting job now, and correcting a job's arguments."""

import asyncio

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


async def test_waiting_jobs_whose_arguments_have_grown_still_fit_in_their_messages(yard):
    jobs, server = [await shop.echo.enqueue() for _ in range(9)], await yard.puppet()
    # The scheduler reads ahead of these claims.
    for _ in range(3):
        await server.run()
    for job in jobs[3:]:
        await yard.ok("PATCH", f"/jobs/{job.id}", {"args": {"value": "x" * 250_000}})
    leases = await server.claim() + await server.claim()
    assert [len(lease.args) > 250_000 for lease in leases] == [True] * 6
