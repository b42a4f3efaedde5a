"""What operators are told: of the audit log, of retries and of tokens."""

from tests.support import shop


async def token(yard, name, role, **limits):
    return (await yard.ok("POST", "/tokens", {"name": name, "role": role, **limits}))["token"]


async def test_the_audit_log_is_searched_by_id_part_of_a_name_or_person_within_a_tenant(yard):
    ada = await token(yard, "Ada Ünal", "admin", tenants=["acme"])
    jobs = [await shop.echo.options(tenant="acme" if n < 3 else "globex").enqueue() for n in range(12)]
    await yard.ok("POST", "/jobs/bulk", {"action": "delete", "filter": {}}, token=ada)
    await yard.ok("POST", "/apps/shop/tasks", {"name": "Nightly_Sum", "type": "echo"}, token=ada)
    await yard.act("cancel", jobs[11])

    async def found(**query):
        return [each["action"] for each in (await yard.get("/audit", **query))["items"]]

    for wanted in ({"q": "2"}, {"q": " #2"}, {"name": "2"}, {"q": "2", "token": ada}):
        assert await found(**wanted) == ["bulk_delete"], wanted
    assert (await found(q="12"), await found(q="12", token=ada)) == (["cancel"], [])
    assert await found(q="LY_s") == ["create_task"]
    assert await found(q="ünal", token=ada) == ["create_task", "bulk_delete", "create_token"]
    assert await found(q="%") == await found(q="http") == await found(name="nightly") == []


async def test_a_job_names_whatever_would_refuse_its_retry(yard):
    server = await yard.puppet()
    deleted = await shop.echo.enqueue()
    await server.take()
    await yard.act("delete", deleted)
    await yard.ok("POST", "/apps/shop/queues", {"name": "gone"})
    await yard.ok("POST", "/apps/shop/tasks", {"name": "sum", "type": "echo"})
    run = (await yard.ok("POST", "/apps/shop/tasks/sum/run"))["id"]
    twin, homeless, free = [
        await shop.echo.options(**each).enqueue() for each in ({"unique": "u"}, {"queue": "gone"}, {})
    ]
    dependent = await shop.echo.options(depends_on=[free]).enqueue()
    for job in (run, twin, homeless, free):
        await yard.act("cancel", job)
    await shop.echo.options(unique="u").enqueue()
    await yard.ok("POST", "/apps/shop/tasks/sum/run")
    await yard.ok("DELETE", "/apps/shop/queues/gone")
    for job, words in (
        (deleted, "handler"),
        (run, "task"),
        (twin, "unique"),
        (homeless, "queue"),
        (dependent, "depends"),
    ):
        job = await yard.job(job)
        assert words in job["obstacle_to_retry"]
        assert (await yard.call("POST", f"/jobs/{job['id']}/retry"))[0] == 409
    assert (await yard.job(free))["obstacle_to_retry"] is None
    await free.retry()


async def test_a_token_may_be_made_ahead_of_its_app_but_not_for_a_misspelt_one(yard):
    new = {"name": "a", "role": "user", "apps": ["office"]}
    for body, query in ((new | {"apps": ["shpo"]}, {}), (new, {"known_apps": "true"})):
        status, problem = await yard.call("POST", "/tokens", body, **query)
        assert (status, problem["field"]) == (422, "apps")
    assert (await yard.ok("POST", "/tokens", new))["warnings"] == ["the app office has not been declared yet"]
