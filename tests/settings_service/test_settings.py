from datetime import datetime, timedelta

import pytest

from tests.support import shop

SYNC = "/apps/office/tasks/sync"


def layers(definition, field):
    return [definition[layer].get(field) for layer in ("defaults", "overrides", "settings")]


async def test_each_field_shows_its_default_its_override_and_the_value_in_force(yard):
    await yard.with_task(version="1", every="15m")
    task = await yard.ok("PATCH", f"{SYNC}/settings", {"every": "2 days", "priority": "high"})
    assert layers(task, "every") == ["00:15:00", "2.00:00:00", "2.00:00:00"]
    assert layers(task, "error_window") == ["04:00:00", None, "8.00:00:00"]
    await yard.with_task(version="2", every="30m")
    assert layers(await yard.get(SYNC), "every") == ["00:30:00", "2.00:00:00", "2.00:00:00"]
    for nothing in (None, ""):
        await yard.ok("PATCH", f"{SYNC}/settings", {"every": 0})
        task = await yard.ok("PATCH", f"{SYNC}/settings", {"every": nothing})
        assert (layers(task, "every"), task["overrides"]) == (
            ["00:30:00", None, "00:30:00"],
            {"priority": 25},
        )


async def test_restoring_defaults_clears_one_whole_row_and_no_other(yard):
    await yard.with_task(every="15m")
    await yard.ok("PATCH", f"{SYNC}/settings", {"enabled": False, "cron": "@daily"})
    await yard.ok("PATCH", "/apps/office/types/sync/settings", {"attempts": 7})
    assert (await yard.get(SYNC))["settings"].items() >= {"every": None, "cron": "@daily"}.items()
    task = await yard.ok("DELETE", f"{SYNC}/settings")
    assert (task["overrides"], task["state"], task["settings"]["attempts"]) == ({}, "active", 7)


async def test_a_job_keeps_the_settings_that_it_was_enqueued_with(yard):
    before = await shop.echo.enqueue()
    await yard.ok("PATCH", "/apps/shop/types/echo/settings", {"priority": 1, "attempts": 2, "timeout": "9s"})
    after = await shop.echo.enqueue()
    leases = await (await yard.puppet()).claim()
    assert [(each.job_id, each.attempts, each.timeout_seconds) for each in leases] == [
        (after.id, 2, 9),
        (before.id, 10, None),
    ]


async def test_a_job_also_keeps_its_backoff_slots_and_on_lost(yard):
    await yard.override("types/echo", backoff="2h", max_backoff="3h", slots=2, on_lost="fail")
    fails, is_cut_off = await shop.echo.enqueue(), await shop.echo.enqueue()
    await yard.ok("DELETE", "/apps/shop/types/echo/settings")
    server = await yard.puppet()
    leases = await server.claim()
    await server.finish(leases[0], kind="error")
    await server.finish(leases[1], kind="stopped")
    job = await yard.job(fails)
    wait = datetime.fromisoformat(job["run_at"]) - datetime.fromisoformat(job["history"][0]["finished_at"])
    assert timedelta(hours=2) <= wait <= timedelta(hours=2.4)
    assert await yard.facts([is_cut_off], "slots", "state", "reason") == [(2, "failed", "lost")]


async def test_an_invalid_value_is_refused_with_its_field_and_an_example_and_nothing_is_saved(yard):
    await yard.with_task(every="15m")
    for values, message in [
        ({"every": "15:00"}, 'every: "15:00" is ambiguous: write "00:15:00"'),
        ({"every": 15}, 'every: "15" is ambiguous: write "15s"'),
        ({"every": "1h", "cron": "@daily"}, "every: give it or cron, not both"),
        ({"cron": "0 0 31 2 *"}, "cron: "),
        ({"timezone": "Europe/Berln"}, "Europe/Berlin"),
        ({"failure_threshold": 0}, "failure_threshold: give a percentage above 0 and at most 100, like 50"),
        ({"failure_threshold": 100.5}, "failure_threshold: give"),
        ({"min_runs": 1}, "min_runs: give a whole number from 2"),
        ({"error_pause": "0.4s"}, "error_pause: give a duration of 0.5 s or more"),
        ({"enabled": "maybe"}, "enabled: give true or false"),
        ({"group": "other"}, 'group: give "scheduled" or "maintenance"'),
        ({"after": "snyc"}, 'after: unknown task "snyc": the nearest is "sync"'),
        ({"title": "a\0"}, "title: this text cannot hold NUL"),
        ({"evry": None}, 'the nearest is "every"'),
    ]:
        status, problem = await yard.call("PATCH", f"{SYNC}/settings", {"attempts": 5} | values)
        assert (status, message in problem["detail"]) == (422, True), problem
    assert ((await yard.get(SYNC))["overrides"], (await yard.get("/audit"))["items"]) == ({}, [])


@pytest.mark.parametrize("schedule", [{"every": "1h"}, {"cron": "0 * * * *", "auto_pause": True}])
async def test_a_window_too_short_for_its_runs_gets_a_warning(yard, schedule):
    await yard.with_task(**schedule)
    assert (await yard.get(SYNC))["warnings"] == []
    [warning] = (await yard.ok("PATCH", f"{SYNC}/settings", {"error_window": "2h"}))["warnings"]
    assert "too short ever to hold 3 runs" in warning


async def test_a_save_that_was_based_on_an_older_revision_is_refused(yard):
    path, seen = (
        "/apps/shop/types/echo/settings",
        f'"{(await yard.get("/apps/shop/types/echo"))["revision"]}"',
    )
    await yard.ok("PATCH", "/apps/shop/types/add/settings", {"attempts": 2})
    for _ in range(2):
        await yard.ok("PATCH", path, {"attempts": 2}, headers={"If-Match": seen, "Idempotency-Key": "once"})
    for method in ("PATCH", "DELETE"):
        assert (await yard.call(method, path, {"attempts": 3}, headers={"If-Match": seen}))[0] == 412
    assert (await yard.call("PUT", "/apps/shop/overrides", {}, headers={"If-Match": seen}))[0] == 412
    assert (await yard.get("/apps/shop/types/echo"))["overrides"] == {"attempts": 2}


async def test_changes_and_actions_are_audited_and_changes_announced(yard):
    await yard.ok("PATCH", "/apps/shop/types/echo/settings", {"attempts": 2})
    await yard.ok("PATCH", "/apps/shop/types/echo/settings", {"attempts": 3})
    job = await shop.echo.enqueue("secret")
    await job.cancel()
    await yard.ok("POST", "/tokens", {"name": "billing", "role": "user"})
    await yard.ok("POST", "/apps/shop/tasks", {"name": "t", "type": "echo", "args": {"value": "secret"}})
    records = (await yard.get("/audit"))["items"][::-1]
    assert [(r["by"], r["action"], r["name"]) for r in records[1:]] == [
        ("admin", "change_settings", "echo"),
        ("shop", "cancel", str(job.id)),
        ("admin", "create_token", "billing"),
        ("admin", "create_task", "t"),
    ]
    assert (records[1]["before"], records[1]["after"]) == ({"attempts": 2}, {"attempts": 3})
    assert (records[2]["before"]["state"], records[2]["after"]["state"]) == ("waiting", "canceled")
    events = await yard.events("jobyard.events.shop.settings.*.changed")
    assert [event["subject"] for event in events] == ["echo", "echo", "t"]
    assert "secret" not in f"{records} {events}" and "hash" not in str(records)


async def test_every_kind_of_operator_action_is_audited(yard):
    job = f"/jobs/{(await shop.echo.enqueue()).id}"
    queue, task = "/apps/shop/queues/extra", "/apps/shop/tasks/t"
    actions = [
        ("set_priority", "PATCH", job, {"priority": 1}),
        *((verb, "POST", f"{job}/{verb}", None) for verb in ("pause", "resume", "skip", "retry")),
        ("delete", "DELETE", job, None),
        ("bulk_retry", "POST", "/jobs/bulk", {"action": "retry", "filter": {}}),
        ("create_queue", "POST", "/apps/shop/queues", {"name": "extra"}),
        *((verb, "POST", f"{queue}/{verb}", None) for verb in ("pause", "resume")),
        ("set_lane_rate", "PATCH", f"{queue}/lanes", {"rate_limit": 5}),
        ("delete_queue", "DELETE", queue, None),
        ("create_task", "POST", "/apps/shop/tasks", {"name": "t", "type": "echo"}),
        ("change_task", "PATCH", task, {"priority": 1}),
        ("change_settings", "PATCH", f"{task}/settings", {"priority": 2}),
        ("restore_defaults", "DELETE", f"{task}/settings", None),
        ("run_now", "POST", f"{task}/run", None),
        ("delete_task", "DELETE", task, None),
        ("create_token", "POST", "/tokens", {"name": "a", "role": "user"}),
        ("revoke_token", "DELETE", "/tokens/a", None),
    ]
    for _, method, path, body in actions:
        await yard.ok(method, path, body)
    records = (await yard.get("/audit"))["items"][::-1]
    assert [(each["by"], each["action"]) for each in records] == [("admin", each[0]) for each in actions]
    assert [each["action"] for each in records if each["before"] == each["after"]] == []
