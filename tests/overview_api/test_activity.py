from datetime import datetime, timedelta

import pytest

from tests.support import shop


async def activity(yard, **query):
    """The answer, and the figures of each period that has any."""
    answer = await yard.get("/activity", **query)
    names = ("completed", "failed", "canceled", "average_queue_seconds")
    figures = [tuple(period[name] for name in names) for period in answer["periods"]]
    return answer, [each for each in figures if each != (0, 0, 0, None)]


async def test_activity_counts_each_job_once_and_a_tenants_token_only_its_own(yard):
    server, waits = await yard.puppet(), []
    for tenant, outcome in (("acme", "completed"), ("acme", "fail"), ("other", "completed")):
        job = await shop.echo.options(tenant=tenant).enqueue()
        await server.run(outcome)
        waits.append((await yard.job(job))["queue_seconds"])
    await (await shop.echo.enqueue()).cancel()
    # A minute may have ended meanwhile. This gathers all in one, two hours ago.
    await yard.sql(
        """WITH old AS (DELETE FROM jobyard.totals RETURNING *)
        INSERT INTO jobyard.totals
        SELECT tenant, date_trunc('minute', now()) - interval '2 hours', app, system, sum(started),
            sum(queue_seconds), sum(completed), sum(failed), sum(canceled)
        FROM old WHERE app = 'shop' GROUP BY tenant, app, system"""
    )
    minute = await yard.sql("SELECT min(minute) FROM jobyard.totals")

    for hours, seconds in ((4, 120), (24, 900)):
        answer, figures = await activity(yard, hours=hours, app="shop")
        assert figures == [(2, 1, 1, pytest.approx(sum(waits) / 3, abs=1e-4))]
        assert (answer["period_seconds"], len(answer["periods"])) == (seconds, hours * 3600 / seconds)
        [start] = [datetime.fromisoformat(each["start"]) for each in answer["periods"] if each["failed"]]
        assert start <= minute < start + timedelta(seconds=seconds)
    assert (await activity(yard, hours=1, app="shop"))[1] == []
    assert (await activity(yard, app="other"))[1] == []

    token = await yard.ok("POST", "/tokens", {"name": "acme", "role": "viewer", "tenants": ["acme"]})
    _, figures = await activity(yard, token=token["token"])
    assert figures == [(1, 1, 0, pytest.approx(sum(waits[:2]) / 2, abs=1e-4))]
