import json

import asyncpg
import pytest

from jobyard import Invalid
from tests.support import shop

LEDGER, MAIL = "/apps/shop/queues/ledger", "/apps/shop/queues/mail"


def ids(jobs):
    return [job.id for job in jobs]


async def lanes(world, queue=LEDGER, **query):
    return {lane["key"]: lane["status"] for lane in (await world.get(f"{queue}/lanes", **query))["items"]}


async def queue_events(world):
    return [event["type"].rpartition(".")[2] for event in await world.events("jobyard.events.shop.queue.*.*")]


async def test_a_lane_runs_one_job_at_a_time_in_the_order_accepted_whatever_their_priority(world):
    keys = ["a.b", "*", ">", "a b", "🎉"]
    rounds = [[await shop.post.options(priority=50 - n).enqueue(key) for key in keys] for n in range(3)]
    first, second = await world.puppet(), await world.puppet()
    for jobs in rounds:
        leases = await first.claim()
        assert ([lease.job_id for lease in leases], await second.claim()) == (ids(jobs), [])
        assert await lanes(world) == dict.fromkeys(keys, "running")
        await first.finish(*leases)
    assert await lanes(world) == {}
    assert await world.facts(rounds[0][:1], "key", "attempts", "queue_state") == [("a.b", 1, 2000)]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"type": "echo", "queue": "legder"}, 'unknown queue "legder": the nearest is "ledger"'),
        ({"type": "echo", "key": "a"}, "neither the job nor its type echo names one"),
        ({"type": "post", "args": {"account": "x" * 257}}, "256 characters"),
    ],
)
async def test_a_job_with_no_lane_to_go_to_is_refused_by_every_route(world, job, message):
    options = {name: value for name, value in job.items() if name not in ("type", "args")}
    with pytest.raises(Invalid, match=message):
        await shop.app.types[job["type"]].options(**options).enqueue(**job.get("args", {}))
    with pytest.raises(asyncpg.DataError, match=message):
        await world.sql("SELECT jobyard.enqueue_many($1)", json.dumps([job | {"app": "shop"}]))
    assert message in (await world.call("POST", "/jobs", job | {"app": "shop"}))[1]["detail"]


async def test_a_first_job_that_is_due_tomorrow_holds_its_lane_and_those_behind_say_so(world):
    first, behind = await shop.send.options(delay="1d").enqueue(), await shop.send.enqueue()
    assert await (await world.puppet()).claim() == []
    job, tomorrow = await world.job(behind), (await world.job(first))["run_at"][:10]
    assert (job["reason"], f"Behind job {first.id}" in job["detail"], tomorrow in job["detail"]) == (
        "queue",
        True,
        True,
    )


async def test_a_first_job_keeps_its_place_while_it_is_snoozed_or_waits_for_a_retry(world):
    await world.override("type", "send", attempts=2, backoff="200ms")
    first, behind, server = await shop.send.enqueue(), await shop.send.enqueue(), await world.puppet()
    order = [(await server.run(kind)).job_id for kind in ("snooze", "error", "error", "completed")]
    assert order == [first.id] * 3 + [behind.id]
    assert await world.facts([first], "state", "blocking", "queue_state") == [("failed", False, 1200)]


@pytest.mark.parametrize(("verb", "code"), [("retry", 2000), ("skip", 1050), ("delete", 1150)])
async def test_a_failure_blocks_its_lane_until_someone_acts_even_if_the_setting_is_turned_off(
    world, verb, code
):
    first, behind, server = await shop.post.enqueue("a"), await shop.post.enqueue("a"), await world.puppet()
    await server.run("error")
    await world.override("queue", "ledger", block_on_failure=False)
    other = await shop.post.enqueue("b")
    assert (await server.drain(), await lanes(world, status="error")) == ([other.id], {"a": "error"})
    assert await world.facts([first, behind], "state", "reason", "blocking", "queue_state") == [
        ("failed", "error", True, 900),
        ("waiting", "blocked", False, 0),
    ]
    assert [job["id"] for job in (await world.get("/jobs", blocking="true"))["items"]] == [first.id]
    await world.act(verb, first)
    assert await server.drain() == [first.id] * (verb == "retry") + [behind.id]
    assert await world.facts([first], "state", "blocking", "queue_state") == [
        ("completed" if verb == "retry" else "failed", False, code)
    ]
    assert await queue_events(world) == ["blocked", "unblocked"]


async def test_a_timeout_blocks_as_the_queue_says_and_a_job_that_left_rejoins_at_the_back(world):
    jobs, server = [await shop.post.enqueue("a") for _ in range(3)], await world.puppet()
    await server.run("timeout")
    assert await world.facts(jobs[:1], "state", "queue_state") == [("timed_out", 900)]
    await world.override("queue", "ledger", block_on_timeout=False)
    await jobs[0].retry()
    await server.run("timeout")
    assert await world.facts(jobs[:1], "state", "queue_state") == [("timed_out", 1300)]
    await jobs[0].retry()
    assert await server.drain() == ids([*jobs[1:], jobs[0]])


async def test_work_that_is_no_longer_open_does_not_block(world):
    overdue = await shop.post.options(deadline=world.now).enqueue("a")
    skipped, last, server = await shop.post.enqueue("a"), await shop.post.enqueue("a"), await world.puppet()
    await server.run("skip")
    assert (await server.drain(), await world.facts([overdue, skipped], "queue_state")) == (
        [last.id],
        [1800] * 2,
    )


async def test_a_lane_runs_up_to_a_paused_job_and_passes_over_removed_ones(world):
    jobs, server = [await shop.send.enqueue() for _ in range(6)], await world.puppet()
    for verb, job in zip(("skip", "delete", "cancel", "pause"), jobs[1:], strict=False):
        await world.act(verb, job)
    assert (await server.drain(), await lanes(world, MAIL)) == (ids(jobs[:1]), {None: "paused"})
    assert await world.facts(jobs[1:], "state", "reason", "queue_state") == [
        ("skipped", "manual", 1050),
        ("canceled", "deleted", 1150),
        ("canceled", "canceled", 1150),
        ("waiting", "paused", 30),
        ("waiting", "queue", 0),
    ]
    status, problem = await world.call("POST", f"/jobs/{jobs[5].id}/resume")
    assert (status, "is waiting. Allowed now: cancel, skip, delete, pause" in problem["detail"]) == (
        409,
        True,
    )
    await world.act("resume", jobs[4])
    assert await server.drain() == ids(jobs[4:])


async def test_deleting_a_running_job_frees_its_lane_and_cancel_does_so_once_it_has_stopped(world):
    deleted, canceled, last = [await shop.send.enqueue() for _ in range(3)]
    server = await world.puppet()
    runs_on = await server.take()
    assert (await world.act("delete", deleted))["state"] == "canceled"
    stopping = await server.take()
    assert (await world.call("POST", f"/jobs/{deleted.id}/retry"))[0] == 409
    await canceled.cancel()
    assert (await server.claim(), server.stops) == ([], {stopping.token})
    await server.finish(runs_on, stopping, kind="stopped")
    await deleted.retry()
    assert await server.drain() == [last.id, deleted.id]


async def test_a_lost_server_holds_a_blocking_lane_until_it_returns_or_someone_acts(world):
    firsts = [await shop.post.enqueue(key) for key in "ab"]
    behind, repeatable = [await shop.post.enqueue(key) for key in "ab"], await shop.send.enqueue()
    silent = await world.puppet()
    leases = await silent.claim()
    await world.lose(silent)
    await world.wait(firsts[0], "waiting", reason="unknown", blocking=True, queue_state=200)
    other = await world.puppet()
    assert (await other.drain(), await lanes(world)) == ([repeatable.id], {"a": "unknown", "b": "unknown"})
    await silent.finish(leases[0])
    await firsts[1].retry()
    assert await other.drain() == [behind[0].id, firsts[1].id, behind[1].id]
    assert await queue_events(world) == ["blocked", "blocked", "unblocked", "unblocked"]


async def test_with_on_lost_retry_a_blocking_lane_needs_no_person(world):
    await world.override("type", "post", on_lost="retry")
    jobs, lost = [await shop.post.enqueue("a") for _ in range(2)], await world.puppet()
    await lost.take()
    await lost.crash()
    await world.wait(jobs[0], "waiting", blocking=False, queue_state=0)
    assert (await (await world.puppet()).drain(), await queue_events(world)) == (ids(jobs), [])


async def test_a_change_of_rate_applies_at_once_for_the_queue_and_for_one_key(world):
    await shop.app.enqueue_many(
        shop.send.options(key=key).prepare() for key in range(1_100) for _ in range(2)
    )
    server = await world.puppet()
    await world.override("queue", "mail", rate_limit=0)
    assert await world.sql("SELECT count(due_at) = 0 FROM jobyard.jobs")
    assert (await world.ok("PATCH", f"{MAIL}/lanes", {"rate_limit": 1}, key="7"))["rate_limit"] == 1
    [first] = await server.drain()
    await world.wait(first + 1, "waiting", reason="rate_limit", key="7")
    await world.ok("PATCH", f"{MAIL}/lanes", {"rate_limit": 10**9}, key="7")
    assert (await server.drain(), await lanes(world, MAIL, status="empty")) == ([first + 1], {"7": "empty"})
    await world.ok("DELETE", f"{MAIL}/settings")
    assert await world.sql("SELECT count(due_at) = 1099 FROM jobyard.live_jobs")
    page = await world.get(f"{MAIL}/lanes", limit=1000)
    assert len((await world.get(f"{MAIL}/lanes", limit=1000, cursor=page["next"]))["items"]) == 100


async def test_a_queue_can_be_deleted_only_when_no_type_names_it_and_it_holds_no_jobs(world):
    assert "type send names it" in (await world.call("DELETE", MAIL))[1]["detail"].replace(
        "await_in_lane", "send"
    )
    queue = await world.ok("POST", "/apps/shop/queues", {"name": "extra", "block_on_failure": True})
    assert queue["settings"] == {
        "block_on_failure": True,
        "block_on_timeout": True,
        "rate_limit": None,
        "per_tenant": False,
    }
    job = await shop.echo.options(queue="extra").enqueue()
    await (await world.puppet()).run("error")
    assert (await world.call("DELETE", "/apps/shop/queues/extra"))[0] == 409
    await world.act("skip", job)
    await world.ok("DELETE", "/apps/shop/queues/extra")
    assert (await world.call("POST", f"/jobs/{job.id}/retry"))[0] == 409
    assert [each["name"] for each in (await world.get("/apps/shop/queues"))["items"]] == ["ledger", "mail"]


async def test_a_token_for_one_tenant_sees_no_other_tenants_lanes_or_jobs_ahead(world):
    theirs = await shop.send.options(tenant="other", key="secret").enqueue()
    mine = await shop.send.options(tenant="acme", key="secret").enqueue()
    token = (await world.ok("POST", "/tokens", {"name": "a", "role": "operator", "tenants": ["acme"]}))[
        "token"
    ]
    await shop.send.options(tenant="other", key="theirs").enqueue()
    [lane] = (await world.get(f"{MAIL}/lanes", token=token))["items"]
    assert (lane["key"], lane["status"], lane["length"], lane["first_job"]) == (
        "secret",
        "waiting",
        1,
        mine.id,
    )
    assert (await world.get(f"/jobs/{mine.id}", token=token))["detail"].startswith("Behind another job")
    assert (await world.call("POST", f"{MAIL}/pause", token=token))[0] == 403
    body = {"app": "shop", "type": "echo", "depends_on": [theirs.id]}
    assert (await world.call("POST", "/jobs", body, token=token))[0] == 422
