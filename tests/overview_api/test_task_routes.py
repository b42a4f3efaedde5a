import asyncio

from tests.overview_api.test_access import make_token

TASKS = "/apps/shop/tasks"
NIGHTLY = {"name": "nightly", "type": "add", "args": {"a": 1}, "tenant": "acme", "content": {"name": "Q3"}}


async def test_a_task_is_made_changed_and_run_through_the_api(yard):
    status, task = await yard.call("POST", TASKS, NIGHTLY | {"cron": "0 9 1 1 *", "timezone": "Asia/Tokyo"})
    assert (status, task["creator"], task["next_run_at"][4:]) == (201, "admin", "-01-01T00:00:00Z")
    assert "Asia/Tokyo" in task["schedule"]
    assert task["settings"].items() >= {"suspend_after": 5, "auto_pause": False, "attempts": 3}.items()
    assert (await yard.call("POST", TASKS, NIGHTLY))[0] == 409
    task = await yard.ok("PATCH", f"{TASKS}/nightly", {"args": {"a": 2}, "cron": None})
    assert (task["next_run_at"], task["tenant"]) == (None, "acme")
    run = await yard.ok("POST", f"{TASKS}/nightly/run")
    assert (run["args"], run["tenant"], run["content"], run["task"]) == (
        {"a": 2},
        "acme",
        {"name": "Q3"},
        "nightly",
    )


async def test_a_wrong_task_is_refused_and_a_task_from_code_is_not_changed_here(yard):
    await yard.with_task()
    for changes in (
        {"type": "ad"},
        {"args": {"a": "1"}},
        {"name": "a b"},
        {"cron": "61 * * * *"},
        {"after": "nightly"},
    ):
        assert (await yard.call("POST", TASKS, NIGHTLY | changes))[0] == 422, changes
    assert (await yard.get(TASKS))["items"] == []
    for method, body in (("PATCH", {"every": "1h"}), ("DELETE", None)):
        assert (await yard.call(method, "/apps/office/tasks/sync", body))[0] == 409


async def test_a_deleted_tasks_jobs_stay_without_it_even_if_its_name_is_used_again(yard):
    await yard.ok("POST", TASKS, NIGHTLY | {"every": 0})
    lease = await (await yard.puppet()).take()
    await yard.ok("DELETE", f"{TASKS}/nightly")
    assert (await yard.call("GET", f"{TASKS}/nightly"))[0] == 404
    await yard.ok("POST", TASKS, NIGHTLY | {"every": 0})
    old = await yard.job(lease.job_id)
    assert (old["state"], old["task"], old["content"], old["args"]) == ("running", None, None, {"a": 1})
    assert [run["state"] for run in await yard.runs("nightly", "shop")] == ["waiting"]


async def test_a_user_sees_and_manages_only_its_own_tasks(yard):
    mine, other = await make_token(yard, "mine", "user"), await make_token(yard, "other", "user")
    await yard.ok("POST", TASKS, NIGHTLY | {"every": "1d"}, token=mine)
    assert len((await yard.get("/jobs", token=mine))["items"]) == 1
    assert (await yard.get(TASKS, token=other))["items"] == []
    for method, path in (("GET", ""), ("PATCH", ""), ("POST", "/run"), ("DELETE", "")):
        assert (await yard.call(method, f"{TASKS}/nightly{path}", token=other))[0] == 404
        await yard.ok(method, f"{TASKS}/nightly{path}", token=mine)


async def test_a_preview_gives_a_schedules_next_times(yard):
    query = {"cron": "30 2 * * *", "timezone": "Europe/Berlin", "after": "2026-10-24T12:00:00Z", "count": 2}
    assert (await yard.get("/schedules/preview", **query))["times"] == [
        "2026-10-25T00:30:00Z",
        "2026-10-26T01:30:00Z",
    ]
    assert (await yard.call("GET", "/schedules/preview", cron="0 0 31 2 *"))[0] == 400


async def test_changes_to_a_task_at_the_same_time_all_hold(yard):
    await yard.ok("POST", TASKS, NIGHTLY)
    changes = [{"args": {"a": 2}}, {"priority": 7}, {"tenant": "globex"}]
    await asyncio.gather(*(yard.ok("PATCH", f"{TASKS}/nightly", change) for change in changes))
    assert (changes[0] | changes[1] | changes[2]).items() <= (await yard.get(f"{TASKS}/nightly")).items()


async def test_a_task_reaches_no_further_than_its_makers_token(yard):
    await yard.ok("POST", TASKS, NIGHTLY | {"name": "globex_layoffs", "tenant": "globex"})
    await yard.ok("POST", TASKS, NIGHTLY)
    admin, user = await make_token(yard, "a", "admin", tenants=["acme"]), await make_token(yard, "u", "user")
    status, problem = await yard.call("PATCH", f"{TASKS}/nightly/settings", {"after": "globex"}, token=admin)
    assert (status, "layoffs" in problem["detail"]) == (422, False)
    assert (await yard.call("POST", TASKS, NIGHTLY | {"name": "mine", "slots": 0}, token=user))[0] == 403
