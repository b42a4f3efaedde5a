"""Totals, and the lists that they lead to."""

from datetime import timedelta

from tests.support import shop

# As if this much time had gone by.
AGE = """
    WITH jobs AS (
        UPDATE jobyard.jobs
        SET created_at = created_at - $1::interval, finished_at = finished_at - $1::interval
    )
    UPDATE jobyard.totals SET minute = minute - $1::interval
"""


async def totals(yard, **query):
    """For each state: how many ended, how many are said to be listed, and how many the list has."""
    found, answer = await yard.get("/totals", **query), {}
    for name, state in (("completed", "completed"), ("failed", "failed,timed_out"), ("canceled", "canceled")):
        page = await yard.get("/jobs", state=state, after=found["since"], **query)
        answer[name] = (found[name]["ended"], found[name]["listed"], len(page["items"]))
    return answer


async def test_totals_count_a_job_by_its_end_and_let_it_go_a_day_later(yard):
    server = await yard.puppet()
    late, _ = await shop.echo.options(delay="1h").enqueue(), await shop.echo.enqueue()
    await server.run()
    await yard.sql(AGE, timedelta(minutes=6))
    for outcome in ("completed", "completed", "fail"):
        await shop.echo.enqueue()
        await server.run(outcome)
    await (await shop.echo.enqueue()).cancel()
    # Any 24 hours have a midnight in them. The first job is now three minutes outside, and the others inside.
    await yard.sql(AGE, timedelta(hours=23, minutes=57))
    await late.start_now()
    await server.run("fail")
    assert await totals(yard) == {"completed": (2, 2, 2), "failed": (2, 2, 2), "canceled": (1, 1, 1)}
    assert (await yard.get("/overview"))["last_24h"] == {"completed": 2, "failed": 2, "canceled": 1}

    await yard.sql(AGE, timedelta(minutes=5))
    assert await totals(yard) == {"completed": (0, 0, 0), "failed": (1, 1, 1), "canceled": (0, 0, 0)}
    assert (await yard.get("/overview"))["last_24h"] == {"completed": 0, "failed": 1, "canceled": 0}
    since = (await yard.get("/totals"))["since"]
    counts = [
        (await yard.get("/jobs/count", **{name: since}))["count"] for name in ("after", "before", "since")
    ]
    assert counts == [1, 5, 0]
    assert len((await yard.get("/jobs", before=since))["items"]) == 5
    await late.retry()
    assert (await totals(yard))["failed"] == (1, 0, 0)


async def test_totals_follow_the_app_and_the_choice_of_system_jobs(yard):
    await yard.override("types/add", system=True)
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(7))
    for _ in range(3):
        await yard.ok("POST", "/jobs", {"app": "shop", "type": "add", "args": {"a": 1}})
    office, server = await yard.with_task(enabled=False)
    await office.types["report"].enqueue(1)
    await server.run()
    await (await yard.puppet()).drain()
    for query, count in (({}, 8), ({"app": "shop"}, 7), ({"app": "shop", "system": "true"}, 10)):
        assert (await totals(yard, **query))["completed"] == (count,) * 3
        periods = (await yard.get("/activity", **{"system": "false"} | query))["periods"]
        assert sum(each["completed"] for each in periods) == count
    assert (await yard.get("/overview", app="shop"))["last_24h"]["completed"] == 11
