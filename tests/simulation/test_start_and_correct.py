"""Starting a waiting job now, and correcting a job's arguments."""

import json

from tests.support import shop


async def test_jobs_that_are_started_in_bulk_keep_their_order_limits_and_lanes(world):
    await world.override("type", "add", concurrency=0)
    await world.ok("POST", "/apps/shop/queues", {"name": "slow", "rate_limit": 1})
    server = await world.puppet(slots=2_000)
    await shop.echo.options(queue="slow").enqueue()
    await server.run()
    later = shop.echo.options(delay="1h")
    held = [
        await shop.add.options(delay="1h").enqueue(1),
        await later.options(queue="slow").enqueue(),
        await later.options(queue="slow").enqueue(),
        paused := await later.enqueue(),
        await later.options(depends_on=[paused]).enqueue(),
    ]
    await world.act("pause", paused)
    await shop.app.enqueue_many(later.prepare() for _ in range(1_100))
    body = {"action": "start", "filter": {"app": "shop"}}
    assert [(await world.ok("POST", "/jobs/bulk", body))["count"] for _ in range(2)] == [1_105, 0]
    started = await server.claim_ids() + await server.claim_ids()
    assert (len(started), started) == (1_100, sorted(started))
    reasons = ["concurrency_limit", "rate_limit", "queue", "paused", "dependency"]
    assert await world.facts(held, "reason") == reasons
    await world.act("resume", paused)
    assert await server.claim_ids() == [paused.id]


async def test_corrected_arguments_reach_the_handler_and_no_record_holds_them(world):
    server, big = await world.puppet(), 2**70 + 1
    failed = await shop.add.options(queue="ledger", key="7").enqueue(1, 2)
    await server.run("fail")
    path, shown = f"/jobs/{failed.id}", await world.job(failed)
    for body, cause in (
        ({"args": {"a": "one"}}, 'a: give an integer, not "one"'),
        ({"args": {"a": 1, "bb": 2}}, 'unknown argument "bb"'),
        ({"args": [1]}, "give an object"),
        ({"args": None}, "give an object"),
        ({"args": {"a": 1}, "key": "8"}, "key"),
        ({}, "give priority, args or both"),
    ):
        status, problem = await world.call("PATCH", path, body)
        assert (status, cause in problem["detail"]) == (422, True), problem
    assert (await world.call("PATCH", path, {"args": {"a": 5}, "priority": 1}))[0] == 409
    job = await world.ok("PATCH", path, {"args": {"a": big, "b": 2}}, if_args=shown["args_checksum"])
    assert (job["state"], job["key"], job["blocking"]) == ("failed", "7", True)
    assert (await world.call("PATCH", path, {"args": {"a": 6}}, if_args=shown["args_checksum"]))[0] == 409
    await failed.retry()
    lease = await server.take()
    assert json.loads(bytes(lease.args)) == {"a": big, "b": 2}
    assert (await world.call("PATCH", path, {"args": {"a": 7}}))[0] == 409
    await server.finish(lease)
    [record] = [each for each in (await world.get("/audit"))["items"] if each["action"] == "set_args"]
    assert (record["after"]["changed_args"], str(big) in str(record)) == (["a"], False)
