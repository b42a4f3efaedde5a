import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import asyncpg
import pytest

from jobyard import Invalid
from tests.support import shop
from tests.support.waiting import until

LEDGER, MAIL = "/apps/shop/queues/ledger", "/apps/shop/queues/mail"
time = datetime.fromisoformat


def ids(jobs):
    return [job.id for job in jobs]


async def lanes(yard, queue=LEDGER, **query):
    return {lane["key"]: lane["status"] for lane in (await yard.get(f"{queue}/lanes", **query))["items"]}


async def queue_events(yard):
    return [event["type"].rpartition(".")[2] for event in await yard.events("jobyard.events.shop.queue.*.*")]


async def test_a_lane_runs_one_job_at_a_time_in_the_order_accepted_whatever_their_priority(yard):
    keys = ["a.b", "*", ">", "a b", "🎉"]
    rounds = [[await shop.post.options(priority=50 - n).enqueue(key) for key in keys] for n in range(3)]
    first, second = await yard.puppet(), await yard.puppet()
    for jobs in rounds:
        leases = await first.claim()
        assert ([lease.job_id for lease in leases], await second.claim()) == (ids(jobs), [])
        assert await lanes(yard) == dict.fromkeys(keys, "running")
        await first.finish(*leases)
    assert await lanes(yard) == {}
    assert await yard.facts(rounds[0][:1], "key", "attempts", "queue_state") == [("a.b", 1, 2000)]


async def test_the_key_comes_with_the_job_or_from_its_argument_by_every_route(yard):
    body = {"app": "shop", "type": "post", "args": {"account": 7}}
    jobs = [
        (await shop.post.enqueue(7)).id,
        await yard.sql("""SELECT jobyard.enqueue('shop', 'post', '{"account": 7}')"""),
        (await yard.ok("POST", "/jobs", body))["id"],
        (await shop.echo.options(queue=shop.ledger, key=7).enqueue()).id,
    ]
    assert await yard.facts(jobs, "queue", "key") == [("ledger", "7")] * 4
    assert (await yard.get(f"{LEDGER}/lanes"))["items"] == [
        {
            "tenant": None,
            "key": "7",
            "status": "waiting",
            "length": 4,
            "first_job": jobs[0],
            "rate_limit": None,
            "own_rate_limit": None,
            "revision": 0,
        }
    ]
    await yard.override("types/post", queue="mail")
    assert await (await yard.puppet()).drain() == jobs
    assert await yard.facts(jobs, "queue") == ["ledger"] * 4


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"type": "echo", "queue": "legder"}, 'unknown queue "legder": the nearest is "ledger"'),
        ({"type": "echo", "key": "a"}, "neither the job nor its type echo names one"),
        ({"type": "post", "args": {"account": "x" * 257}}, "256 characters"),
    ],
)
async def test_a_job_with_no_lane_to_go_to_is_refused_by_every_route(yard, job, message):
    options = {name: value for name, value in job.items() if name not in ("type", "args")}
    with pytest.raises(Invalid, match=message):
        await shop.app.types[job["type"]].options(**options).enqueue(**job.get("args", {}))
    with pytest.raises(asyncpg.DataError, match=message):
        await yard.sql("SELECT jobyard.enqueue_many($1)", json.dumps([job | {"app": "shop"}]))
    assert message in (await yard.call("POST", "/jobs", job | {"app": "shop"}))[1]["detail"]


async def test_a_first_job_that_is_due_tomorrow_holds_its_lane_and_those_behind_say_so(yard):
    first, behind = await shop.send.options(delay="1d").enqueue(), await shop.send.enqueue()
    assert await (await yard.puppet()).claim() == []
    job, tomorrow = await yard.job(behind), (await yard.job(first))["run_at"][:10]
    assert (job["reason"], f"Behind job {first.id}" in job["detail"], tomorrow in job["detail"]) == (
        "queue",
        True,
        True,
    )


async def test_a_first_job_keeps_its_place_while_it_is_snoozed_or_waits_for_a_retry(yard):
    await yard.override("types/send", attempts=2, backoff="200ms")
    first, behind, server = await shop.send.enqueue(), await shop.send.enqueue(), await yard.puppet()
    order = [(await server.run(kind)).job_id for kind in ("snooze", "error", "error", "completed")]
    assert order == [first.id] * 3 + [behind.id]
    assert await yard.facts([first], "state", "blocking", "queue_state") == [("failed", False, 1200)]


@pytest.mark.parametrize(("verb", "code"), [("retry", 2000), ("skip", 1050), ("delete", 1150)])
async def test_a_failure_blocks_its_lane_until_someone_acts_even_if_the_setting_is_turned_off(
    yard, verb, code
):
    first, behind, server = await shop.post.enqueue("a"), await shop.post.enqueue("a"), await yard.puppet()
    await server.run("error")
    await yard.override("queues/ledger", block_on_failure=False)
    other = await shop.post.enqueue("b")
    assert (await server.drain(), await lanes(yard, status="error")) == ([other.id], {"a": "error"})
    assert await yard.facts([first, behind], "state", "reason", "blocking", "queue_state") == [
        ("failed", "error", True, 900),
        ("waiting", "blocked", False, 0),
    ]
    assert [job["id"] for job in (await yard.get("/jobs", blocking="true"))["items"]] == [first.id]
    await yard.act(verb, first)
    assert await server.drain() == [first.id] * (verb == "retry") + [behind.id]
    assert await yard.facts([first], "state", "blocking", "queue_state") == [
        ("completed" if verb == "retry" else "failed", False, code)
    ]
    assert await queue_events(yard) == ["blocked", "unblocked"]


async def test_a_timeout_blocks_as_the_queue_says_and_a_job_that_left_rejoins_at_the_back(yard):
    jobs, server = [await shop.post.enqueue("a") for _ in range(3)], await yard.puppet()
    await server.run("timeout")
    assert await yard.facts(jobs[:1], "state", "queue_state") == [("timed_out", 900)]
    await yard.override("queues/ledger", block_on_timeout=False)
    await jobs[0].retry()
    await server.run("timeout")
    assert await yard.facts(jobs[:1], "state", "queue_state") == [("timed_out", 1300)]
    await jobs[0].retry()
    assert await server.drain() == ids([*jobs[1:], jobs[0]])


async def test_work_that_is_no_longer_open_does_not_block(yard):
    overdue = await shop.post.options(deadline=datetime.now(UTC)).enqueue("a")
    skipped, last, server = await shop.post.enqueue("a"), await shop.post.enqueue("a"), await yard.puppet()
    await server.run("skip")
    assert (await server.drain(), await yard.facts([overdue, skipped], "queue_state")) == (
        [last.id],
        [1800] * 2,
    )


async def test_a_lane_runs_up_to_a_paused_job_and_passes_over_removed_ones(yard):
    jobs, server = [await shop.send.enqueue() for _ in range(6)], await yard.puppet()
    for verb, job in zip(("skip", "delete", "cancel", "pause"), jobs[1:], strict=False):
        await yard.act(verb, job)
    assert (await server.drain(), await lanes(yard, MAIL)) == (ids(jobs[:1]), {None: "paused"})
    assert await yard.facts(jobs[1:], "state", "reason", "queue_state") == [
        ("skipped", "manual", 1050),
        ("canceled", "deleted", 1150),
        ("canceled", "canceled", 1150),
        ("waiting", "paused", 30),
        ("waiting", "queue", 0),
    ]
    status, problem = await yard.call("POST", f"/jobs/{jobs[5].id}/resume")
    assert (status, "is waiting. Allowed now: cancel, skip, delete, pause" in problem["detail"]) == (
        409,
        True,
    )
    await yard.act("resume", jobs[4])
    assert await server.drain() == ids(jobs[4:])


async def test_deleting_a_running_job_frees_its_lane_and_cancel_does_so_once_it_has_stopped(yard):
    deleted, canceled, last = [await shop.send.enqueue() for _ in range(3)]
    server = await yard.puppet()
    runs_on = await server.take()
    assert (await yard.act("delete", deleted))["state"] == "canceled"
    stopping = await server.take()
    assert (await yard.call("POST", f"/jobs/{deleted.id}/retry"))[0] == 409
    await canceled.cancel()
    assert (await server.claim(), server.stops) == ([], {stopping.token})
    await server.finish(runs_on, stopping, kind="stopped")
    await deleted.retry()
    assert await server.drain() == [last.id, deleted.id]


async def test_a_lost_server_holds_a_blocking_lane_until_it_returns_or_someone_acts(yard):
    await yard.shorten_lease(1)
    firsts = [await shop.post.enqueue(key) for key in "ab"]
    behind, repeatable = [await shop.post.enqueue(key) for key in "ab"], await shop.send.enqueue()
    silent = await yard.puppet()
    leases = await silent.claim()
    await yard.wait(firsts[0], "waiting", reason="unknown", blocking=True, queue_state=200)
    await yard.shorten_lease(60)
    other = await yard.puppet()
    assert (await other.drain(), await lanes(yard)) == ([repeatable.id], {"a": "unknown", "b": "unknown"})
    await silent.finish(leases[0])
    await firsts[1].retry()
    assert await other.drain() == [behind[0].id, firsts[1].id, behind[1].id]
    assert await queue_events(yard) == ["blocked", "blocked", "unblocked", "unblocked"]


async def test_with_on_lost_retry_a_blocking_lane_needs_no_person(yard):
    await yard.override("types/post", on_lost="retry")
    jobs, lost = [await shop.post.enqueue("a") for _ in range(2)], await yard.puppet()
    await lost.take()
    await lost.crash()
    await yard.wait(jobs[0], "waiting", blocking=False, queue_state=0)
    assert (await (await yard.puppet()).drain(), await queue_events(yard)) == (ids(jobs), [])


async def test_a_rate_limit_spaces_a_lanes_starts_and_keeps_its_order(yard):
    await yard.override("queues/mail", rate_limit=12_000)
    await yard.override("types/send", attempts=2, backoff=0)
    jobs, server = [await shop.send.enqueue() for _ in range(3)], await yard.puppet()
    order = [(await server.run(kind)).job_id for kind in ("completed", "error", "completed", "completed")]
    assert order == ids([jobs[0], jobs[1], jobs[1], jobs[2]])
    starts = [time(past["started_at"]) for history in await yard.facts(jobs, "history") for past in history]
    assert min(later - earlier for earlier, later in pairwise(starts)) >= timedelta(milliseconds=300)


async def test_a_change_of_rate_applies_at_once_for_the_queue_and_for_one_key(yard):
    await shop.app.enqueue_many(
        shop.send.options(key=key).prepare() for key in range(1_100) for _ in range(2)
    )
    server = await yard.puppet()
    await yard.override("queues/mail", rate_limit=0)
    await until(lambda: yard.sql("SELECT count(due_at) = 0 FROM jobyard.jobs"))
    assert (await yard.ok("PATCH", f"{MAIL}/lanes", {"rate_limit": 1}, key="7"))["rate_limit"] == 1
    [first] = await server.drain()
    await yard.wait(first + 1, "waiting", reason="rate_limit", key="7")
    await yard.ok("PATCH", f"{MAIL}/lanes", {"rate_limit": 10**9}, key="7")
    assert (await server.drain(), await lanes(yard, MAIL, status="empty")) == ([first + 1], {"7": "empty"})
    await yard.ok("DELETE", f"{MAIL}/settings")
    await until(lambda: yard.sql("SELECT count(due_at) = 1099 FROM jobyard.live_jobs"))
    page = await yard.get(f"{MAIL}/lanes", limit=1000)
    assert len((await yard.get(f"{MAIL}/lanes", limit=1000, cursor=page["next"]))["items"]) == 100


async def test_a_queue_can_be_deleted_only_when_no_type_names_it_and_it_holds_no_jobs(yard):
    assert "type send names it" in (await yard.call("DELETE", MAIL))[1]["detail"].replace(
        "await_in_lane", "send"
    )
    queue = await yard.ok("POST", "/apps/shop/queues", {"name": "extra", "block_on_failure": True})
    assert queue["settings"] == {
        "block_on_failure": True,
        "block_on_timeout": True,
        "rate_limit": None,
        "per_tenant": False,
    }
    job = await shop.echo.options(queue="extra").enqueue()
    await (await yard.puppet()).run("error")
    assert (await yard.call("DELETE", "/apps/shop/queues/extra"))[0] == 409
    await yard.act("skip", job)
    await yard.ok("DELETE", "/apps/shop/queues/extra")
    assert (await yard.call("POST", f"/jobs/{job.id}/retry"))[0] == 409
    assert [each["name"] for each in (await yard.get("/apps/shop/queues"))["items"]] == ["ledger", "mail"]


async def test_a_token_for_one_tenant_sees_no_other_tenants_lanes_or_jobs_ahead(yard):
    theirs = await shop.send.options(tenant="other", key="secret").enqueue()
    mine = await shop.send.options(tenant="acme", key="secret").enqueue()
    token = (await yard.ok("POST", "/tokens", {"name": "a", "role": "operator", "tenants": ["acme"]}))[
        "token"
    ]
    await shop.send.options(tenant="other", key="theirs").enqueue()
    [lane] = (await yard.get(f"{MAIL}/lanes", token=token))["items"]
    assert (lane["key"], lane["status"], lane["length"], lane["first_job"]) == (
        "secret",
        "waiting",
        1,
        mine.id,
    )
    assert (await yard.get(f"/jobs/{mine.id}", token=token))["detail"].startswith("Behind another job")
    assert (await yard.call("POST", f"{MAIL}/pause", token=token))[0] == 403
    body = {"app": "shop", "type": "echo", "depends_on": [theirs.id]}
    assert (await yard.call("POST", "/jobs", body, token=token))[0] == 422
