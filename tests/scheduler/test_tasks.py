from datetime import datetime, timedelta

import asyncpg
import pytest

from jobyard import App, Conflict
from tests.support.waiting import until

SYNC = "/apps/office/tasks/sync"
time = datetime.fromisoformat


async def test_an_interval_of_zero_is_one_cycle(yard):
    _, server = await yard.with_task(every=0, app_settings={"cycle": "300ms"})
    await server.run()
    await server.run()
    first, second = (await yard.runs())[:2]
    assert time(second["run_at"]) - time(first["finished_at"]) == timedelta(milliseconds=300)


async def test_a_run_that_has_more_to_do_is_followed_at_once(yard):
    await yard.executor()
    await yard.ok("POST", "/apps/shop/tasks", {"name": "drain", "type": "leave_more", "every": "1d"})
    await until(lambda: yard.sql("SELECT count(*) >= 3 FROM jobyard.finished_jobs"))
    yard.release("more")
    await until(
        lambda: yard.sql("SELECT next_run_at > now() + '23 h' FROM jobyard.task_states WHERE app = 'shop'")
    )


async def test_to_enqueue_a_task_by_any_route_is_to_run_it_now(yard):
    app, server = await yard.with_task()
    by_sql = "SELECT jobyard.enqueue('office', 'sync')"
    status, run = await yard.call("POST", f"{SYNC}/run")
    assert (status, run["task"], run["started_by"]) == (201, "sync", "admin")
    again = await app.types["sync"].enqueue()
    assert (again.id, again.existing, await yard.sql(by_sql)) == (run["id"], True, run["id"])
    assert (await yard.call("POST", "/jobs", {"app": "office", "type": "sync"}))[0] == 200
    await server.run()
    assert await yard.sql(by_sql) == (await server.run()).job_id
    assert len(await yard.runs()) == 2
    await yard.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    with pytest.raises(Conflict, match="is disabled"):
        await app.types["sync"].enqueue()
    with pytest.raises(asyncpg.DataError, match="is disabled"):
        await yard.sql(by_sql)


async def test_a_task_that_no_live_server_declares_is_retired_and_keeps_its_settings(yard):
    await yard.with_task(version="1", every="1d")
    await yard.ok("PATCH", f"{SYNC}/settings", {"every": "2d"})
    without = App("office", version="2")
    await yard.register(without)
    assert (await yard.get(SYNC))["state"] == "active"
    await (await yard.puppet(without)).offer()
    await until(lambda: yard.sql("SELECT bool_or(retired) FROM jobyard.definitions"))
    assert (await yard.call("POST", f"{SYNC}/run"))[0] == 409
    await yard.with_task(version="3", every="1d")
    assert (await yard.get(SYNC)).items() >= {"state": "active", "overrides": {"every": "2.00:00:00"}}.items()


async def test_tasks_keep_running_while_the_settings_service_is_down(yard):
    _, server = await yard.with_task(every=0)
    await yard.settings.stop()
    await yard.while_schedulers_are_away(timedelta())
    assert (await server.run()).job_id < (await server.run()).job_id


async def test_a_run_that_ended_during_an_outage_does_not_cost_the_catch_up_run(yard):
    app, server = await yard.with_task(cron="@yearly")
    await app.types["sync"].enqueue()
    lease = await server.take()
    await until(lambda: yard.sql("SELECT now() - started_at > '2 s' FROM jobyard.jobs"))
    await yard.while_schedulers_are_away(timedelta(days=400))
    await app.types["report"].options(delay="1d").enqueue(1)
    await server.finish(lease)
    await server.run()
    assert [run["state"] for run in await yard.runs()] == ["completed"] * 2
