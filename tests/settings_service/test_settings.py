from datetime import datetime, timedelta

import pytest

from jobyard import App
from jobyard_overview import calls
from tests.support import shop
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN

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
    for method, body in (("PATCH", {"attempts": 3}), ("DELETE", None)):
        assert (await yard.call(method, path, body, headers={"If-Match": seen}))[0] == 412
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
    job = f"/jobs/{(await shop.echo.options(delay='1h').enqueue()).id}"
    queue, task = "/apps/shop/queues/extra", "/apps/shop/tasks/t"
    actions = [
        ("set_priority", "PATCH", job, {"priority": 1}),
        ("set_args", "PATCH", job, {"args": {}}),
        *((verb, "POST", f"{job}/{verb}", None) for verb in ("start", "pause", "resume", "skip", "retry")),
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


async def overhear(yard):
    """Gathers copies of the requests to the settings-service, like those that a stalled replica holds."""
    client, copies = await yard.bus.client(), []

    async def keep(message):
        copies.append(message)

    await client.subscribe("jobyard.settings.>", cb=keep)
    # A message that comes back shows that NATS has the subscription.
    await client.publish("jobyard.settings.probe")
    await until(lambda: copies)
    copies.clear()
    return copies


async def deliver_late(yard, copy):
    await (await yard.bus.client()).request(copy.subject, copy.data, timeout=30)


async def test_a_copy_of_a_request_that_arrives_after_later_ones_changes_nothing(yard, monkeypatch):
    # So that no deadline does the work here.
    monkeypatch.setattr(calls, "_PATIENCE_SECONDS", 600)
    copies = await overhear(yard)
    echo, queues, tasks = "/apps/shop/types/echo", "/apps/shop/queues", "/apps/shop/tasks"
    for status, method, path, body in [
        (201, "POST", "/tokens", {"name": "a", "role": "admin"}),
        (409, "POST", "/tokens", {"name": "a", "role": "user"}),
        (204, "DELETE", "/tokens/a", None),
        (200, "POST", f"{echo}/resume", None),
        (200, "POST", f"{echo}/pause", None),
        (200, "DELETE", f"{echo}/settings", None),
        (422, "PATCH", f"{echo}/settings", {"queue": "kept"}),
        (200, "PATCH", f"{echo}/settings", {"attempts": 2}),
        (201, "POST", queues, {"name": "kept"}),
        (201, "POST", queues, {"name": "gone"}),
        (409, "POST", queues, {"name": "gone"}),
        (204, "DELETE", f"{queues}/gone", None),
        (201, "POST", tasks, {"name": "t", "type": "echo"}),
        (409, "POST", tasks, {"name": "t", "type": "echo"}),
        (204, "DELETE", f"{tasks}/t", None),
    ]:
        assert (await yard.call(method, path, body))[0] == status, (method, path)
    site = f"http://127.0.0.1:{yard.port}"
    async with yard.http.get(f"{site}/sign-in?token={ADMIN_TOKEN}", allow_redirects=False) as response:
        headers = {"Origin": site, "Cookie": f"jobyard_session={response.cookies['jobyard_session'].value}"}
    async with yard.http.post(f"{site}/sign-out", headers=headers, allow_redirects=False) as response:
        assert response.status == 303
    for version, verb in (("1", "declare"), ("2", "register"), ("3", "register")):
        await yard.register(App("billing", version=version), verb)
    await until(lambda: sum(".billing." in copy.subject for copy in copies) >= 3)
    # The system's own release changes by itself, when its first server is seen.
    tables = ("tokens", "sessions", "audit", "definitions", "releases")
    rows = " UNION ALL ".join(f"SELECT t::text FROM jobyard.{table} t" for table in tables)
    state = f"SELECT array_agg(t) FROM ({rows}) rows WHERE t NOT LIKE '(system,%'"
    before = await yard.sql(state)
    for copy in copies[::-1]:
        await deliver_late(yard, copy)
    assert set(await yard.sql(state)) ^ set(before) == set()


async def test_a_request_that_was_given_up_on_is_not_carried_out_later(yard, monkeypatch):
    await yard.settings.stop()
    copies = await overhear(yard)
    with monkeypatch.context() as patch:
        patch.setattr(calls, "_PATIENCE_SECONDS", 0.2)
        while not copies:
            assert (await yard.call("POST", "/apps/shop/types/echo/resume"))[0] == 503
    await yard.start_settings()
    await yard.ok("POST", "/apps/shop/types/echo/pause")
    await deliver_late(yard, copies[0])
    assert (await yard.get("/apps/shop/types/echo"))["paused"]


async def test_a_key_is_used_up_for_a_day_by_any_save_but_a_refusal_or_a_dry_run(yard):
    key, echo, token = {"Idempotency-Key": "k"}, "/apps/shop/types/echo", {"name": "a", "role": "user"}
    for _ in range(2):
        await yard.ok("POST", "/tokens", token)
        await yard.ok("DELETE", "/tokens/a", headers=key)
    assert "a" in [each["name"] for each in (await yard.get("/tokens"))["items"]]
    put = "PUT", "/apps/shop/overrides", {"types": {"add": {"queue": "new"}}}
    assert (await yard.call(*put, headers=key))[0] == 422
    await yard.ok("POST", "/apps/shop/queues", {"name": "new"})
    for dry_run in ("true", "false", "false"):
        assert (await yard.ok(*put, headers=key, dry_run=dry_run))["count"] == 1
    assert (await yard.get("/apps/shop/types/add"))["overrides"] == {"queue": "new"}
    await yard.sql("UPDATE jobyard.receipts SET created_at = created_at - interval '1 h'")
    await yard.ok("POST", f"{echo}/resume", headers=key)
    await yard.ok("POST", f"{echo}/pause")
    await yard.settings.stop()
    await yard.sql("UPDATE jobyard.receipts SET created_at = created_at - interval '23 h'")
    await yard.start_settings()
    await until(lambda: yard.sql("SELECT count(*) = 2 FROM jobyard.receipts WHERE reply IS NOT NULL"))
    assert (await yard.ok("POST", f"{echo}/resume", headers=key))["paused"]
