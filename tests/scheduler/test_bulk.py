import pytest

from jobyard import Invalid
from tests.support import shop


async def bulk(yard, action, dry_run=False, token=None, **wanted):
    body = {"action": action, "filter": wanted, "dry_run": dry_run}
    return (await yard.ok("POST", "/jobs/bulk", body, **{"token": token} if token else {}))["count"]


async def test_one_request_retries_any_number_of_jobs_in_lane_order(yard):
    await shop.app.enqueue_many(shop.send.options(key=number % 700).prepare() for number in range(2_100))
    server, untouched = await yard.puppet(), await shop.add.enqueue(1)
    order = []
    while leases := await server.claim():
        order += [lease.job_id for lease in leases if lease.type == "send"]
        await server.finish(*leases, kind="fail")
    assert await bulk(yard, "retry", True, state="failed", type="send") == 2_100
    assert await server.claim() == []
    assert await bulk(yard, "retry", state="failed,timed_out", type="send") == 2_100
    assert (sorted(await server.claim_ids()), await yard.facts([untouched], "state")) == (
        order[:700],
        ["failed"],
    )


@pytest.mark.parametrize("action", ["cancel", "skip", "delete"])
async def test_no_job_starts_while_its_lane_is_being_emptied(yard, action):
    await shop.app.enqueue_many(shop.post.prepare("a") for _ in range(2_500))
    server = await yard.puppet()
    await server.run("fail")
    assert await server.offer(1) == []
    assert await bulk(yard, action, queue="ledger", key="a") == 2_499 + (action != "cancel")
    assert await yard.sql("SELECT sum(attempt) FROM jobyard.jobs") == 1


async def test_a_bulk_action_keeps_to_its_filter_the_callers_scope_and_the_rules(yard):
    await yard.override("types/add", concurrency=0)
    held, twin = (
        await shop.add.options(tenant="acme").enqueue(1),
        await shop.echo.options(unique="u").enqueue(),
    )
    await shop.add.options(tenant="other").enqueue(1)
    token = (await yard.ok("POST", "/tokens", {"name": "a", "role": "operator", "tenants": ["acme"]}))[
        "token"
    ]
    assert await bulk(yard, "cancel", token=token, reason="concurrency_limit") == 1
    await twin.cancel()
    await (await shop.echo.options(unique="u").enqueue()).cancel()
    assert await bulk(yard, "retry") == 2
    assert await yard.facts([held, twin], "state") == ["waiting"] * 2
    assert (await yard.call("POST", "/jobs/bulk", {"action": "cancel", "filter": {"tenat": "acme"}}))[
        0
    ] == 422
    assert (await yard.call("POST", "/jobs/bulk", {"action": "cancel", "filter": {"tenant": None}}))[0] == 422


@pytest.mark.parametrize("route", ["nats", "http"])
async def test_an_app_cancels_its_jobs_by_filter(yard, monkeypatch, route):
    await shop.app.enqueue_many(
        shop.echo.options(tenant="acme" if n else "other").prepare() for n in range(1_201)
    )
    if route == "http":
        await shop.app.close()
        monkeypatch.delenv("JOBYARD_NATS_URL")
    with pytest.raises(Invalid, match="would match every job"):
        await shop.app.cancel_jobs(tenant=None)
    assert await shop.app.cancel_jobs(tenant="acme", type=shop.echo) == 1_200
    assert (await yard.get("/overview"))["counts"]["waiting"] == 1


async def test_a_bulk_retry_brings_back_canceled_jobs_that_depend_on_each_other(yard):
    jobs = [await shop.echo.enqueue()]
    for _ in range(3):
        jobs.append(await shop.echo.options(depends_on=jobs[-1:]).enqueue())
    assert (await bulk(yard, "cancel"), await bulk(yard, "retry")) == (4, 4)
    assert await (await yard.puppet()).drain() == [job.id for job in jobs]


async def test_a_bulk_retry_keeps_a_lanes_order_with_its_dependents_and_counts_them(yard):
    first = await shop.send.enqueue()
    jobs = [first, await shop.send.options(depends_on=[first]).enqueue(), await shop.send.enqueue()]
    server = await yard.puppet()
    for _ in range(2):
        await server.run("fail")
    assert await bulk(yard, "retry", queue="mail") == 3
    assert await server.drain() == [job.id for job in jobs]
