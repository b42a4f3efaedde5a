import json
from datetime import datetime, timedelta

import asyncpg
import pytest

from jobyard import App, Conflict, Forbidden, Invalid
from tests.support import shop
from tests.support.waiting import until

SYNC = "/apps/office/tasks/sync"
time = datetime.fromisoformat


async def task_events(yard, name="sync"):
    return [
        event["type"].rpartition(".")[2] for event in await yard.events(f"jobyard.events.*.task.{name}.*")
    ]


async def test_a_new_task_is_due_at_once_and_then_waits_its_interval_after_each_run(yard):
    _, server = await yard.with_task(every="1d", title="Sync mail")
    lease = await server.take()
    assert (lease.attempts, lease.owner) == (3, "sync")
    assert (await yard.get(SYNC))["next_run_at"] is None
    await server.finish(lease, kind="fail")
    [run], task = await yard.runs(), await yard.get(SYNC)
    assert time(task["next_run_at"]) == time(run["finished_at"]) + timedelta(days=1)
    assert (run["description"], task["last_success_at"], await task_events(yard)) == (
        "Sync mail",
        None,
        ["due"],
    )


async def test_a_daily_interval_runs_daily_with_a_deploy_every_hour(yard):
    _, server = await yard.with_task(every="1d")
    await server.run()
    for version in range(2, 6):
        await yard.while_schedulers_are_away(timedelta(hours=5))
        _, server = await yard.with_task(version=str(version), every="1d")
        assert await server.claim() == []
    await yard.while_schedulers_are_away(timedelta(hours=5))
    await server.run()
    assert len(await yard.runs()) == 2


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


async def test_ticks_missed_in_an_outage_give_one_run_and_then_the_task_is_on_time(yard):
    _, server = await yard.with_task(cron="0 0 1 * *")
    first_tick = await until(
        lambda: yard.sql("SELECT next_run_at FROM jobyard.task_states WHERE app = 'office'")
    )
    await yard.while_schedulers_are_away(timedelta(days=200))
    await yard.start_scheduler()
    await server.run()
    assert await server.claim() == []
    assert (len(await yard.runs()), time((await yard.get(SYNC))["next_run_at"])) == (1, first_tick)


async def has_two_runs(yard, server):
    await server.offer()
    return len(await yard.runs()) == 2


async def test_a_tick_that_finds_the_last_run_unfinished_is_recorded_as_skipped(yard):
    app, server = await yard.with_task(cron="@yearly")
    run = await app.types["sync"].enqueue()
    await server.take()
    await yard.while_schedulers_are_away(timedelta(days=400))
    await until(lambda: has_two_runs(yard, server))
    skipped = (await yard.runs())[1]
    assert (skipped["state"], skipped["reason"], skipped["duplicate_of"]) == ("skipped", "overlap", run.id)
    status, problem = await yard.call("POST", f"/jobs/{skipped['id']}/retry")
    assert (status, f"job {run.id}" in problem["detail"]) == (409, True)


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


async def test_run_now_can_be_kept_for_admins(yard):
    app, _ = await yard.with_task(app_settings={"allow_run_now": False})
    token = (await yard.ok("POST", "/tokens", {"name": "ops", "role": "operator"}))["token"]
    with pytest.raises(Forbidden):
        await app.types["sync"].enqueue()
    assert (await yard.call("POST", f"{SYNC}/run", token=token))[0] == 403
    await yard.ok("POST", f"{SYNC}/run")


async def test_disabling_skips_a_run_that_has_not_started_and_lets_one_that_has_finish(yard):
    _, server = await yard.with_task(every=0)
    lease = await server.take()
    await yard.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    await server.finish(lease)
    assert (await yard.get(SYNC)).items() >= {"state": "disabled", "next_run_at": None, "run": None}.items()
    await yard.ok("DELETE", f"{SYNC}/settings")
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.live_jobs"))
    await yard.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    assert [(run["state"], run["reason"]) for run in await yard.runs()] == [
        ("completed", None),
        ("skipped", "disabled"),
    ]


async def test_neither_enabling_nor_a_new_schedule_makes_up_for_past_ticks(yard):
    await yard.with_task(cron="@yearly", enabled=False)
    await yard.ok("PATCH", f"{SYNC}/settings", {"title": "Sync"})
    await yard.while_schedulers_are_away(timedelta(days=800))
    await yard.ok("PATCH", f"{SYNC}/settings", {"enabled": True})
    await yard.ok("PATCH", f"{SYNC}/settings", {"cron": "@monthly"})
    assert await yard.runs() == []


@pytest.mark.parametrize("running", [True, False], ids=["running", "waiting for a retry"])
async def test_the_run_timeout_covers_a_whole_run(yard, running):
    _, server = await yard.with_task(every="1d", run_timeout="1s", suspend_after=1)
    lease = await server.take()
    if running:
        await until(lambda: lease.token in server.stops)
    await server.finish(lease, kind="stopped" if running else "error")
    run = await yard.wait(lease.job_id, "timed_out", reason="run_timeout")
    assert time(run["finished_at"]) - time(run["history"][0]["started_at"]) >= timedelta(seconds=1)
    assert (await yard.get(SYNC))["state"] == "suspended"


async def test_a_failing_task_pauses_tries_once_more_and_comes_back_alone(yard):
    _, server = await yard.with_task(every=0, error_pause="1h")
    for kind in ("fail", "skip", "fail", "completed"):
        assert (await yard.get(SYNC))["state"] == "active"
        last = await server.run(kind)
    task = await yard.get(SYNC)
    assert task["state"] == "paused"
    assert time(task["next_run_at"]) == time((await yard.job(last.job_id))["finished_at"]) + timedelta(
        hours=1
    )
    await yard.while_schedulers_are_away(timedelta(hours=1))
    await server.run("skip")
    await server.run("fail")
    assert await server.claim() == []
    await yard.ok("POST", f"{SYNC}/run")
    for kind in ("completed", "fail", "completed", "completed"):
        await server.run(kind)
        assert (await yard.get(SYNC))["state"] == "active"
    assert [name for name in await task_events(yard) if name != "due"] == ["paused", "paused", "resumed"]


async def test_failures_older_than_the_window_count_for_nothing(yard):
    _, server = await yard.with_task(every=0, error_window="1h")
    for _ in range(2):
        await server.run("fail")
    await yard.while_schedulers_are_away(timedelta(hours=1))
    for _ in range(2):
        await server.run("fail")
        assert (await yard.get(SYNC))["state"] == "active"


@pytest.mark.parametrize("change", [{"auto_pause": False}, {"error_pause": "500ms"}])
async def test_a_save_ends_an_error_pause_only_by_turning_it_off_or_shortening_it(yard, change):
    _, server = await yard.with_task(every=0, min_runs=2)
    for _ in range(2):
        await server.run("fail")
    assert (await yard.ok("PATCH", f"{SYNC}/settings", {"failure_threshold": 100, "min_runs": 9}))[
        "state"
    ] == "paused"
    await yard.ok("PATCH", f"{SYNC}/settings", change)
    await server.run()
    assert (await yard.get(SYNC))["state"] == "active"


async def test_a_task_is_suspended_after_failing_in_a_row_until_someone_resumes_it(yard):
    _, server = await yard.with_task(every=0, auto_pause=False, suspend_after=2, on_lost="fail")
    for kind in ("fail", "completed", "fail", "stopped", "fail"):
        await server.run(kind)
    assert (await yard.get(SYNC)).items() >= {"state": "suspended", "next_run_at": None}.items()
    assert (await yard.call("POST", f"{SYNC}/run"))[0] == 409
    assert (await yard.runs())[-1]["detail"].endswith(". Its task is suspended")
    assert (await yard.ok("POST", f"{SYNC}/resume"))["state"] == "active"
    assert not any("suspended" in run["detail"] for run in await yard.runs())
    await server.run("fail")
    assert [name for name in await task_events(yard) if name != "due"] == ["suspended", "resumed"]


async def test_a_task_runs_each_time_the_one_before_it_completes(yard):
    app, server = await yard.with_task()
    await yard.ok(
        "POST", "/apps/office/tasks", {"name": "then", "type": "report", "args": {"a": 1}, "after": "sync"}
    )
    for kind, following in (("fail", []), ("completed", ["report"])):
        await app.types["sync"].enqueue()
        await server.run(kind)
        leases = await server.claim()
        assert [lease.type for lease in leases] == following
    assert json.loads(bytes(leases[0].args)) == {"a": 1}
    status, problem = await yard.call("PATCH", f"{SYNC}/settings", {"after": "then"})
    assert (status, "in a circle: then runs after sync" in problem["detail"]) == (422, True)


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


async def test_a_jobs_priority_is_its_own_else_its_owners_else_its_types(yard):
    for name, settings in (("crm", {"priority": 10}), ("erp", {})):
        await yard.ok("POST", "/apps/shop/tasks", {"name": name, "type": "echo", **settings})
    options = [{"owner": "crm", "priority": 5}, {"owner": "crm"}, {"owner": "erp"}]
    jobs = [await shop.print_labels.options(**each).enqueue() for each in options]
    assert [(await yard.job(job))["priority"] for job in jobs] == [5, 10, 75]


async def test_a_task_with_an_invalid_stored_setting_is_skipped_and_the_others_go_on(yard, caplog):
    _, server = await yard.with_task(cron="@yearly")
    await yard.sql("""
        WITH raised AS (UPDATE jobyard.apps SET version = version + 1 WHERE name = 'office' RETURNING version)
        UPDATE jobyard.definitions SET overrides = '{"cron": "0 0 31 2 *"}', revision = (TABLE raised)
        WHERE app = 'office' AND kind = 'task'
    """)
    await yard.ok(
        "POST", "/apps/office/tasks", {"name": "other", "type": "report", "args": {"a": 1}, "every": "1d"}
    )
    assert (await server.run()).type == "report"
    task = await yard.get(SYNC)
    assert (task["state"], "cron" in task["warnings"][0], "task sync of office" in caplog.text) == (
        "invalid",
        True,
        True,
    )
    assert (await yard.ok("DELETE", f"{SYNC}/settings"))["next_run_at"]


async def test_tasks_keep_running_while_the_settings_service_is_down(yard):
    _, server = await yard.with_task(every=0)
    await yard.settings.stop()
    await yard.while_schedulers_are_away(timedelta())
    assert (await server.run()).job_id < (await server.run()).job_id


@pytest.mark.parametrize("ending", ["trial", "turned off"])
async def test_a_pause_that_ends_early_does_not_make_up_for_its_ticks(yard, ending):
    app, server = await yard.with_task(cron="@yearly", auto_pause=True, min_runs=2, error_pause="2000d")
    for _ in range(2):
        await app.types["sync"].enqueue()
        await server.run("fail")
    await yard.while_schedulers_are_away(timedelta(days=400))
    if ending == "trial":
        await app.types["sync"].enqueue()
        await server.run()
    else:
        await yard.ok("PATCH", f"{SYNC}/settings", {"auto_pause": False})
    assert ((await yard.get(SYNC))["state"], await server.claim()) == ("active", [])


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


async def test_a_disabled_tasks_run_that_is_retried_by_hand_runs_whatever_restarts(yard):
    app, server = await yard.with_task()
    with pytest.raises(Invalid, match="is to run it now"):
        await app.types["sync"].options(delay="30d").enqueue()
    run = await app.types["sync"].enqueue()
    await yard.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    await run.retry()
    await yard.while_schedulers_are_away(timedelta())
    assert (await server.run()).job_id == run.id


async def test_timeouts_pause_a_task_and_resuming_ends_that_without_making_up_for_its_ticks(yard):
    app, server = await yard.with_task(
        cron="@yearly", auto_pause=True, min_runs=2, attempts=1, error_pause="2000d", suspend_after=3
    )

    async def state_after(outcome):
        run = await app.types["sync"].enqueue()
        await (run.cancel() if outcome == "canceled" else server.run(outcome))
        return (await yard.get(SYNC))["state"]

    outcomes = ("timeout", "canceled", "timeout", "canceled", "timeout")
    assert [await state_after(each) for each in outcomes] == ["active"] * 2 + ["paused"] * 2 + ["suspended"]
    await yard.while_schedulers_are_away(timedelta(days=400))
    task = await yard.ok("POST", f"{SYNC}/resume")
    assert (task["state"], task["paused_until"], await server.claim()) == ("active", None, [])
    assert await state_after("timeout") == "active"


async def test_what_a_run_has_enqueued_outlasts_its_run_timeout_and_its_tasks_disabling(yard):
    app, server = await yard.with_task(every="1d", run_timeout=0)
    lease = await server.take()
    queued = await app.types["report"].options(owner="sync", delay="1d").enqueue(1)
    await server.offer()
    assert not server.stops
    await yard.ok("PATCH", f"{SYNC}/settings", {"run_timeout": "1ms"})
    await until(lambda: server.stops == {lease.token})
    await server.finish(lease, kind="stopped", more=True)
    # It did not complete, so its call of `more` brings no run.
    assert (await server.claim(), len(await yard.runs())) == ([], 1)
    await yard.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    assert await yard.facts([lease.job_id, queued], "reason") == ["run_timeout", "scheduled"]


async def test_a_tasks_settings_override_its_types_for_its_runs_alone(yard):
    await yard.override("types/echo", priority=70, attempts=7, timeout="7s")
    await yard.ok("POST", "/apps/shop/tasks", {"name": "t", "type": "echo", "priority": 20, "timeout": "2s"})
    plain, run = await shop.echo.enqueue(), await yard.ok("POST", "/apps/shop/tasks/t/run")
    leases = await (await yard.puppet()).claim()
    assert [(each.job_id, each.attempts, each.timeout_seconds) for each in leases] == [
        (run["id"], 7, 2),
        (plain.id, 7, 7),
    ]
