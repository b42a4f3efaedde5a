import pytest

from jobyard.errors import Unavailable
from jobyard_overview.calls import Call
from tests.support import shop

ECHO = {"app": "shop", "type": "echo"}


async def bulk(world, action, dry_run=False, token=None, **wanted):
    body = {"action": action, "filter": wanted, "dry_run": dry_run}
    return (await world.ok("POST", "/jobs/bulk", body, **{"token": token} if token else {}))["count"]


async def test_one_request_retries_any_number_of_jobs_in_lane_order(world):
    await shop.app.enqueue_many(shop.send.options(key=number % 700).prepare() for number in range(2_100))
    server, untouched = await world.puppet(), await shop.add.enqueue(1)
    order = []
    while leases := await server.claim():
        order += [lease.job_id for lease in leases if lease.type == "send"]
        await server.finish(*leases, kind="fail")
    assert await bulk(world, "retry", True, state="failed", type="send") == 2_100
    assert await server.claim() == []
    assert await bulk(world, "retry", state="failed,timed_out", type="send") == 2_100
    assert (sorted(await server.claim_ids()), await world.facts([untouched], "state")) == (
        order[:700],
        ["failed"],
    )


@pytest.mark.parametrize("action", ["cancel", "skip", "delete"])
async def test_no_job_starts_while_its_lane_is_being_emptied(world, action):
    await shop.app.enqueue_many(shop.post.prepare("a") for _ in range(2_500))
    server = await world.puppet()
    await server.run("fail")
    assert await server.offer(1) == []
    assert await bulk(world, action, queue="ledger", key="a") == 2_499 + (action != "cancel")
    assert await world.sql("SELECT sum(attempt) FROM jobyard.jobs") == 1


async def test_a_bulk_action_keeps_to_its_filter_the_callers_scope_and_the_rules(world):
    await world.override("type", "add", concurrency=0)
    held, twin = (
        await shop.add.options(tenant="acme").enqueue(1),
        await shop.echo.options(unique="u").enqueue(),
    )
    await shop.add.options(tenant="other").enqueue(1)
    token = (await world.ok("POST", "/tokens", {"name": "a", "role": "operator", "tenants": ["acme"]}))[
        "token"
    ]
    assert await bulk(world, "cancel", token=token, reason="concurrency_limit") == 1
    await twin.cancel()
    await (await shop.echo.options(unique="u").enqueue()).cancel()
    assert await bulk(world, "retry") == 2
    assert await world.facts([held, twin], "state") == ["waiting"] * 2
    assert (await world.call("POST", "/jobs/bulk", {"action": "cancel", "filter": {"tenat": "acme"}}))[
        0
    ] == 422
    assert (await world.call("POST", "/jobs/bulk", {"action": "cancel", "filter": {"tenant": None}}))[
        0
    ] == 422


@pytest.mark.parametrize("ended_by", ["a cancel", "the first"])
async def test_a_bulk_retry_brings_back_a_chain_that_no_one_turn_can_follow_in_its_order(world, ended_by):
    chain = [ECHO | {"ref": str(n), "depends_on": [str(n - 1)] if n else []} for n in range(45)]
    jobs = [job | {"queue": "mail"} for job in (*chain, ECHO)]
    ids, server = (await world.ok("POST", "/jobs/batch", {"jobs": jobs}))["ids"], await world.puppet()
    if ended_by == "a cancel":
        await bulk(world, "cancel")
    else:
        assert [(await server.run("fail")).job_id for _ in range(2)] == [ids[0], ids[-1]]
    assert await bulk(world, "retry") == 46
    assert await server.drain() == ids


async def test_a_bulk_retry_brings_back_a_dependency_before_the_lane_that_needs_it(world):
    parent = await shop.echo.enqueue()
    first = await shop.send.options(depends_on=[parent]).enqueue()
    await shop.app.enqueue_many(shop.send.prepare() for _ in range(1_100))
    await bulk(world, "cancel", type="send")
    await parent.cancel()
    assert await bulk(world, "retry") == 1_102
    server = await world.puppet()
    assert [(await server.run()).job_id for _ in range(2)] == [parent.id, first.id]


async def test_a_bulk_retry_takes_one_run_of_a_deleted_task_at_a_time(world):
    await world.ok("POST", "/apps/shop/tasks", {"name": "sync", "type": "echo"})
    server = await world.puppet()
    for _ in range(2):
        await world.ok("POST", "/apps/shop/tasks/sync/run")
        await server.run("fail")
    await world.ok("DELETE", "/apps/shop/tasks/sync")
    assert (await bulk(world, "retry"), await bulk(world, "retry")) == (1, 0)


@pytest.mark.parametrize("answer_is_lost", [False, True])
async def test_a_repeated_bulk_action_does_nothing_twice_or_to_later_jobs(world, monkeypatch, answer_is_lost):
    ask = Call.ask

    async def lose_the_answer(*arguments, **more):
        await ask(*arguments, **more)
        raise Unavailable("no answer")

    async def repeated(action, meanwhile, **wanted):
        request = "POST", "/jobs/bulk", {"action": action, "filter": wanted}
        with monkeypatch.context() as patch:
            patch.setattr(Call, "ask", lose_the_answer if answer_is_lost else ask)
            status, _ = await world.call(*request, headers={"Idempotency-Key": "k"})
        assert status == (503 if answer_is_lost else 200)
        await meanwhile()
        return (await world.ok(*request, headers={"Idempotency-Key": "k"}))["count"]

    server = await world.puppet()
    await shop.charge.enqueue()
    await server.run("fail")
    assert await repeated("retry", lambda: server.run("fail")) == 1
    assert await server.claim() == []
    await shop.echo.enqueue()
    assert await repeated("cancel", shop.charge.enqueue) == 1
    assert [lease.type for lease in await server.claim()] == ["charge"]
    lane = [await shop.post.enqueue("a") for _ in range(2)]
    await server.run("fail")
    assert await repeated("skip", lambda: server.run("fail"), blocking=True) == 1
    assert await world.facts(lane, "blocking") == [False, True]


@pytest.mark.parametrize(("action", "wanted"), [("retry", {}), ("skip", {"blocking": True})])
async def test_a_job_that_was_retried_since_it_was_chosen_is_left_alone(world, monkeypatch, action, wanted):
    job, server, ask = await shop.post.enqueue("a"), await world.puppet(), Call.ask
    await server.run("fail")

    async def retry_it_first(*arguments, **more):
        await job.retry()
        if action == "retry":
            await server.take()
            await server.crash()
            await world.wait(job, "waiting", reason="unknown")
        return await ask(*arguments, **more)

    monkeypatch.setattr(Call, "ask", retry_it_first)
    assert await bulk(world, action, **wanted) == 0
    assert await world.facts([job], "state", "blocking") == [("waiting", action == "retry")]


async def test_a_bulk_retry_keeps_a_lanes_order_with_its_dependents_and_counts_them(world):
    first = await shop.send.enqueue()
    jobs = [first, await shop.send.options(depends_on=[first]).enqueue(), await shop.send.enqueue()]
    server = await world.puppet()
    for _ in range(2):
        await server.run("fail")
    assert await bulk(world, "retry", queue="mail") == 3
    assert await server.drain() == [job.id for job in jobs]


async def test_with_as_of_an_action_takes_only_jobs_that_the_dry_run_counted_and_that_still_match(world):
    async def send(**more):
        return await world.call(
            "POST", "/jobs/bulk", {"action": "cancel", "filter": {"reason": "paused"}} | more
        )

    paused, resumed, paused_later = jobs = [await shop.echo.enqueue() for _ in range(3)]
    for job in (paused, resumed):
        await world.act("pause", job)
    _, counted = await send(dry_run=True)
    assert (counted["count"], counted["states"]) == (2, {"waiting": 2})
    jobs.append(await shop.echo.enqueue())
    for verb, job in (("resume", resumed), ("pause", paused_later), ("pause", jobs[-1])):
        await world.act(verb, job)
    assert await send(as_of=counted["as_of"]) == (200, {"count": 1})
    assert await world.facts(jobs, "state") == ["canceled", "waiting", "waiting", "waiting"]

    await world.pass_time("2h")
    status, problem = await send(as_of=counted["as_of"])
    assert (status, problem["field"]) == (409, "as_of")
