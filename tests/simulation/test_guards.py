from tests.support import shop


async def test_an_action_is_refused_once_the_job_is_no_longer_as_its_sender_saw_it(world):
    job, server = await shop.post.enqueue("a"), await world.puppet()
    path = f"/jobs/{job.id}"
    await world.ok("PATCH", path, {"priority": 10}, if_state="waiting", if_priority=50)
    status, problem = await world.call("PATCH", path, {"priority": 80}, if_priority=50)
    assert (status, problem["detail"].endswith("changed to 10")) == (409, True)

    await server.take()
    for method, verb in (("DELETE", ""), ("POST", "/cancel")):
        status, problem = await world.call(method, path + verb, if_state="waiting")
        assert (status, "is now running, and no longer waiting" in problem["detail"]) == (409, True)
    assert not server.stops

    await server.crash()
    await world.wait(job, "waiting", reason="unknown", priority=10)
    for verb, seen in (("/skip", "waiting"), ("/retry", "failed")):
        status, problem = await world.call("POST", path + verb, if_state=seen)
        assert (status, "is now held" in problem["detail"]) == (409, True)
    assert (await world.ok("POST", path + "/skip", if_state="unknown"))["state"] == "skipped"


async def test_a_lanes_rate_is_not_saved_over_a_change_that_its_sender_has_not_seen(world):
    async def save(rate, revision):
        headers = {"If-Match": f'"{revision}"'}
        return await world.call(
            "PATCH", "/apps/shop/queues/mail/lanes", {"rate_limit": rate}, headers=headers, key="a"
        )

    await world.override("queue", "mail", rate_limit=60)
    await shop.send.options(key="a").enqueue()
    [first] = (await world.get("/apps/shop/queues/mail/lanes"))["items"]
    assert (first["rate_limit"], first["own_rate_limit"]) == (60, None)
    _, second = await save(0, first["revision"])
    status, problem = await save(5, first["revision"])
    assert (status, problem["detail"].endswith("changed to 0 an hour")) == (412, True)
    _, third = await save(None, second["revision"])
    assert (second["own_rate_limit"], third["own_rate_limit"], third["rate_limit"]) == (0, None, 60)


async def test_a_job_keeps_every_note_and_numbers_its_attempts_across_retries_by_hand(world):
    job, server = await shop.echo.enqueue(), await world.puppet()
    await shop.add.enqueue(1)
    lease = await server.take()
    for note in ("first", "second"):
        await world.ok("POST", f"/jobs/{job.id}/cancel", {"note": note})
    await server.finish(lease, kind="stopped")
    await job.retry()
    await world.ok("POST", "/jobs/bulk", {"action": "cancel", "filter": {}, "note": "in bulk"})
    await job.retry()
    await server.run()
    job = await world.job(job)
    assert [(each["action"], each["by"], each["note"]) for each in job["actions"]] == [
        ("cancel", "admin", "first"),
        ("cancel", "admin", "second"),
        ("retry", "shop", None),
        ("cancel", "admin", "in bulk"),
        ("retry", "shop", None),
    ]
    assert [(each["number"], each["attempt"]) for each in job["history"]] == [(1, 1), (2, 1)]


async def test_each_tenant_has_its_own_audit_record_of_a_bulk_action(world):
    ids = [(await shop.echo.options(tenant=each).enqueue()).id for each in ("acme", "globex", "acme")]
    await world.ok("POST", "/jobs/bulk", {"action": "delete", "filter": {}})
    token = (await world.ok("POST", "/tokens", {"name": "a", "role": "admin", "tenants": ["acme"]}))["token"]
    [record] = (await world.get("/audit", token=token, kind="job"))["items"]
    assert (record["action"], record["name"], record["after"]) == (
        "bulk_delete",
        "2 jobs",
        {"jobs": ids[::2]},
    )
