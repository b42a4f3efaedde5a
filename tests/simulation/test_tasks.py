import json
from datetime import datetime, timedelta

import pytest

from jobyard import Forbidden, Invalid
from tests.support import shop

SYNC = "/apps/office/tasks/sync"
time = datetime.fromisoformat


async def task_events(world, name="sync"):
    return [
        event["type"].rpartition(".")[2] for event in await world.events(f"jobyard.events.*.task.{name}.*")
    ]


async def test_a_new_task_is_due_at_once_and_then_waits_its_interval_after_each_run(world):
    _, server = await world.with_task(every="1d", title="Sync mail")
    lease = await server.take()
    assert (lease.attempts, lease.owner) == (3, "sync")
    assert (await world.get(SYNC))["next_run_at"] is None
    await server.finish(lease, kind="fail")
    [run], task = await world.runs(), await world.get(SYNC)
    assert time(task["next_run_at"]) == time(run["finished_at"]) + timedelta(days=1)
    assert (run["description"], task["last_success_at"], await task_events(world)) == (
        "Sync mail",
        None,
        ["due"],
    )


async def test_a_daily_interval_runs_daily_with_a_deploy_every_hour(world):
    _, server = await world.with_task(every="1d")
    await server.run()
    for version in range(2, 6):
        await world.restart_scheduler(away_for="5h")
        _, server = await world.with_task(version=str(version), every="1d")
        assert await server.claim() == []
    await world.restart_scheduler(away_for="5h")
    await server.run()
    assert len(await world.runs()) == 2


async def test_ticks_missed_in_an_outage_give_one_run_and_then_the_task_is_on_time(world):
    _, server = await world.with_task(cron="0 0 1 * *")
    await world.restart_scheduler(away_for="200d")
    await server.run()
    assert await server.claim() == []
    next_tick = time("2030-08-01T00:00:00Z")
    assert (len(await world.runs()), time((await world.get(SYNC))["next_run_at"])) == (1, next_tick)


async def test_a_tick_that_finds_the_last_run_unfinished_is_recorded_as_skipped(world):
    app, server = await world.with_task(cron="@yearly", run_timeout=0)
    run = await app.types["sync"].enqueue()
    await server.take()
    await world.restart_scheduler(away_for="400d")
    assert len(await world.runs()) == 1, "the server has yet to say whether the run has ended"
    await server.offer()
    await world.pass_time("250ms")
    _, skipped = await world.runs()
    assert (skipped["state"], skipped["reason"], skipped["duplicate_of"]) == ("skipped", "overlap", run.id)
    status, problem = await world.call("POST", f"/jobs/{skipped['id']}/retry")
    assert (status, f"job {run.id}" in problem["detail"]) == (409, True)


async def test_run_now_can_be_kept_for_admins(world):
    app, _ = await world.with_task(app_settings={"allow_run_now": False})
    token = (await world.ok("POST", "/tokens", {"name": "ops", "role": "operator"}))["token"]
    with pytest.raises(Forbidden):
        await app.types["sync"].enqueue()
    assert (await world.call("POST", f"{SYNC}/run", token=token))[0] == 403
    await world.ok("POST", f"{SYNC}/run")


async def test_disabling_skips_a_run_that_has_not_started_and_lets_one_that_has_finish(world):
    _, server = await world.with_task(every=0)
    lease = await server.take()
    await world.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    await server.finish(lease)
    assert (await world.get(SYNC)).items() >= {"state": "disabled", "next_run_at": None, "run": None}.items()
    await world.ok("DELETE", f"{SYNC}/settings")
    await world.pass_time("1s")
    assert await world.sql("SELECT count(*) FROM jobyard.live_jobs")
    await world.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    assert [(run["state"], run["reason"]) for run in await world.runs()] == [
        ("completed", None),
        ("skipped", "disabled"),
    ]


async def test_neither_enabling_nor_a_new_schedule_makes_up_for_past_ticks(world):
    await world.with_task(cron="@yearly", enabled=False)
    await world.ok("PATCH", f"{SYNC}/settings", {"title": "Sync"})
    await world.restart_scheduler(away_for="800d")
    await world.ok("PATCH", f"{SYNC}/settings", {"enabled": True})
    await world.ok("PATCH", f"{SYNC}/settings", {"cron": "@monthly"})
    assert await world.runs() == []


@pytest.mark.parametrize("running", [True, False], ids=["running", "waiting for a retry"])
async def test_the_run_timeout_covers_a_whole_run(world, running):
    _, server = await world.with_task(every="1d", run_timeout="1s", suspend_after=1)
    lease = await server.take()
    if not running:
        await server.finish(lease, kind="error")
    await world.pass_time("900ms")
    assert not server.stops
    await world.pass_time("100ms")
    if running:
        assert lease.token in server.stops
        await server.finish(lease, kind="stopped")
    run = await world.wait(lease.job_id, "timed_out", reason="run_timeout")
    assert time(run["finished_at"]) - time(run["history"][0]["started_at"]) >= timedelta(seconds=1)
    assert (await world.get(SYNC))["state"] == "suspended"


async def test_a_failing_task_pauses_tries_once_more_and_comes_back_alone(world):
    _, server = await world.with_task(every=0, error_pause="1h")
    for kind in ("fail", "skip", "fail", "completed"):
        assert (await world.get(SYNC))["state"] == "active"
        last = await server.run(kind)
    task = await world.get(SYNC)
    assert task["state"] == "paused"
    assert time(task["next_run_at"]) == time((await world.job(last.job_id))["finished_at"]) + timedelta(
        hours=1
    )
    await world.restart_scheduler(away_for="1h")
    await server.run("skip")
    await server.run("fail")
    assert await server.claim() == []
    await world.ok("POST", f"{SYNC}/run")
    for kind in ("completed", "fail", "completed", "completed"):
        await server.run(kind)
        assert (await world.get(SYNC))["state"] == "active"
    assert [name for name in await task_events(world) if name != "due"] == ["paused", "paused", "resumed"]


async def test_failures_older_than_the_window_count_for_nothing(world):
    _, server = await world.with_task(every=0, error_window="1h")
    for _ in range(2):
        await server.run("fail")
    await world.restart_scheduler(away_for="1h")
    for _ in range(2):
        await server.run("fail")
        assert (await world.get(SYNC))["state"] == "active"


@pytest.mark.parametrize("change", [{"auto_pause": False}, {"error_pause": "500ms"}])
async def test_a_save_ends_an_error_pause_only_by_turning_it_off_or_shortening_it(world, change):
    _, server = await world.with_task(every=0, min_runs=2)
    for _ in range(2):
        await server.run("fail")
    assert (await world.ok("PATCH", f"{SYNC}/settings", {"failure_threshold": 100, "min_runs": 9}))[
        "state"
    ] == "paused"
    await world.ok("PATCH", f"{SYNC}/settings", change)
    await server.run()
    assert (await world.get(SYNC))["state"] == "active"


async def test_a_task_is_suspended_after_failing_in_a_row_until_someone_resumes_it(world):
    _, server = await world.with_task(every=0, auto_pause=False, suspend_after=2, on_lost="fail")
    for kind in ("fail", "completed", "fail", "stopped", "fail"):
        await server.run(kind)
    assert (await world.get(SYNC)).items() >= {"state": "suspended", "next_run_at": None}.items()
    assert (await world.call("POST", f"{SYNC}/run"))[0] == 409
    assert (await world.runs())[-1]["detail"].endswith(". Its task is suspended")
    assert (await world.ok("POST", f"{SYNC}/resume"))["state"] == "active"
    assert not any("suspended" in run["detail"] for run in await world.runs())
    await server.run("fail")
    assert [name for name in await task_events(world) if name != "due"] == ["suspended", "resumed"]


async def test_a_task_runs_each_time_the_one_before_it_completes(world):
    app, server = await world.with_task()
    await world.ok(
        "POST", "/apps/office/tasks", {"name": "then", "type": "report", "args": {"a": 1}, "after": "sync"}
    )
    for kind, following in (("fail", []), ("completed", ["report"])):
        await app.types["sync"].enqueue()
        await server.run(kind)
        leases = await server.claim()
        assert [lease.type for lease in leases] == following
    assert json.loads(bytes(leases[0].args)) == {"a": 1}
    status, problem = await world.call("PATCH", f"{SYNC}/settings", {"after": "then"})
    assert (status, "in a circle: then runs after sync" in problem["detail"]) == (422, True)


async def test_a_jobs_priority_is_its_own_else_its_owners_else_its_types(world):
    for name, settings in (("crm", {"priority": 10}), ("erp", {})):
        await world.ok("POST", "/apps/shop/tasks", {"name": name, "type": "echo", **settings})
    options = [{"owner": "crm", "priority": 5}, {"owner": "crm"}, {"owner": "erp"}]
    jobs = [await shop.print_labels.options(**each).enqueue() for each in options]
    assert [(await world.job(job))["priority"] for job in jobs] == [5, 10, 75]


async def test_a_task_with_an_invalid_stored_setting_is_skipped_and_the_others_go_on(world, caplog):
    _, server = await world.with_task(cron="@yearly")
    await world.sql("""
        WITH raised AS (UPDATE jobyard.apps SET version = version + 1 WHERE name = 'office' RETURNING version)
        UPDATE jobyard.definitions SET overrides = '{"cron": "0 0 31 2 *"}', revision = (TABLE raised)
        WHERE app = 'office' AND kind = 'task'
    """)
    await world.ok(
        "POST", "/apps/office/tasks", {"name": "other", "type": "report", "args": {"a": 1}, "every": "1d"}
    )
    assert (await server.run()).type == "report"
    task = await world.get(SYNC)
    assert (task["state"], "cron" in task["warnings"][0], "task sync of office" in caplog.text) == (
        "invalid",
        True,
        True,
    )
    assert (await world.ok("DELETE", f"{SYNC}/settings"))["next_run_at"]


@pytest.mark.parametrize("ending", ["trial", "turned off"])
async def test_a_pause_that_ends_early_does_not_make_up_for_its_ticks(world, ending):
    app, server = await world.with_task(cron="@yearly", auto_pause=True, min_runs=2, error_pause="2000d")
    for _ in range(2):
        await app.types["sync"].enqueue()
        await server.run("fail")
    await world.restart_scheduler(away_for="400d")
    if ending == "trial":
        await app.types["sync"].enqueue()
        await server.run()
    else:
        await world.ok("PATCH", f"{SYNC}/settings", {"auto_pause": False})
    assert ((await world.get(SYNC))["state"], await server.claim()) == ("active", [])


async def test_a_disabled_tasks_run_that_is_retried_by_hand_runs_whatever_restarts(world):
    app, server = await world.with_task()
    with pytest.raises(Invalid, match="is to run it now"):
        await app.types["sync"].options(delay="30d").enqueue()
    run = await app.types["sync"].enqueue()
    await world.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    await run.retry()
    await world.restart_scheduler()
    assert (await server.run()).job_id == run.id


async def test_timeouts_pause_a_task_and_resuming_ends_that_without_making_up_for_its_ticks(world):
    app, server = await world.with_task(
        cron="@yearly", auto_pause=True, min_runs=2, attempts=1, error_pause="2000d", suspend_after=3
    )

    async def state_after(outcome):
        run = await app.types["sync"].enqueue()
        await (run.cancel() if outcome == "canceled" else server.run(outcome))
        return (await world.get(SYNC))["state"]

    outcomes = ("timeout", "canceled", "timeout", "canceled", "timeout")
    assert [await state_after(each) for each in outcomes] == ["active"] * 2 + ["paused"] * 2 + ["suspended"]
    await world.restart_scheduler(away_for="400d")
    task = await world.ok("POST", f"{SYNC}/resume")
    assert (task["state"], task["paused_until"], await server.claim()) == ("active", None, [])
    assert await state_after("timeout") == "active"


async def test_what_a_run_has_enqueued_outlasts_its_run_timeout_and_its_tasks_disabling(world):
    app, server = await world.with_task(every="1d", run_timeout=0)
    lease = await server.take()
    queued = await app.types["report"].options(owner="sync", delay="1d").enqueue(1)
    await server.offer()
    assert not server.stops
    await world.ok("PATCH", f"{SYNC}/settings", {"run_timeout": "1ms"})
    assert server.stops == {lease.token}
    await server.finish(lease, kind="stopped", more=True)
    # It did not complete, so its call of `more` brings no run.
    assert (await server.claim(), len(await world.runs())) == ([], 1)
    await world.ok("PATCH", f"{SYNC}/settings", {"enabled": False})
    assert await world.facts([lease.job_id, queued], "reason") == ["run_timeout", "scheduled"]


async def test_a_tasks_settings_override_its_types_for_its_runs_alone(world):
    await world.override("type", "echo", priority=70, attempts=7, timeout="7s")
    await world.ok("POST", "/apps/shop/tasks", {"name": "t", "type": "echo", "priority": 20, "timeout": "2s"})
    plain, run = await shop.echo.enqueue(), await world.ok("POST", "/apps/shop/tasks/t/run")
    leases = await (await world.puppet()).claim()
    assert [(each.job_id, each.attempts, each.timeout_seconds) for each in leases] == [
        (run["id"], 7, 2),
        (plain.id, 7, 7),
    ]
