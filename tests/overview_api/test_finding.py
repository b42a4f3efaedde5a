from tests.support import shop
from tests.support.waiting import until


async def make_token(yard, role, **limits):
    return (await yard.ok("POST", "/tokens", {"name": role, "role": role, **limits}))["token"]


async def test_tasks_are_found_across_apps_by_state_group_and_text(yard):
    _, server = await yard.with_task(every=0, attempts=1, suspend_after=1, group="maintenance")
    for name, tenant in (("north", "acme"), ("south", "globex")):
        await yard.ok("POST", "/apps/shop/tasks", {"name": name, "type": "echo", "tenant": tenant})
    await server.run("fail", error="down")

    async def names(**query):
        return [task["name"] for task in (await yard.get("/tasks", **query))["items"]]

    assert await until(lambda: names(state="suspended,paused")) == ["sync"]
    assert await names(state="active") == await names(app="shop", group="scheduled") == ["north", "south"]
    assert await names(q="GLOB") == ["south"]
    assert await names(token=await make_token(yard, "viewer", tenants=["acme"])) == ["north"]
    first = await yard.get("/tasks", limit=2)
    assert [task["name"] for task in first["items"]] == ["sync", "north"]
    assert await names(limit=1, cursor=first["next"]) == ["south"]
    assert (await yard.call("GET", "/tasks", state="asleep"))[0] == 400


async def test_a_lanes_jobs_are_listed_in_the_order_in_which_they_run(yard):
    first, second, third = [
        await shop.post.options(tenant=tenant).enqueue("a") for tenant in ("acme", "globex", "acme")
    ]
    await shop.post.enqueue("b")
    await yard.act("skip", first)
    await yard.act("retry", first)

    async def page(**query):
        answer = await yard.get("/apps/shop/queues/ledger/jobs", key="a", **query)
        return [job["id"] for job in answer["items"]], answer["next"]

    ids, cursor = await page(limit=2)
    assert ids == [second.id, third.id]
    assert await page(cursor=cursor) == ([first.id], None)
    assert await page(token=await make_token(yard, "viewer", tenants=["globex"])) == ([second.id], None)
