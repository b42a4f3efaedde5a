from collections import Counter

import pytest

from jobyard import App
from tests.overview_api.test_explain import hours_until, server_with_history
from tests.support import shop


async def test_no_number_of_older_jobs_that_are_held_hides_those_that_start_next(yard):
    app = App("mill")
    lanes = app.queue("lanes")
    settings = {
        "absent": {},
        "too_big": {"slots": 9},
        "paused": {},
        "one_at_a_time": {"concurrency": 1},
        "one_a_tenant": {"tenant_concurrency": 1, "priority": "high"},
        "in_lane": {"queue": lanes},
        "plain": {},
    }
    types = {name: app.job(name=name, **given)(shop.echo.handler) for name, given in settings.items()}
    await yard.register(app)
    history = [(types[name], ()) for name in ("one_at_a_time", "one_a_tenant", "in_lane", "plain")]
    server = await server_with_history(yard, *history, app=app, slots=8, types=list(types)[1:])
    await yard.ok("POST", "/apps/mill/types/paused/pause")
    await yard.ok("PATCH", "/apps/mill/settings", {"fair": False})
    running = await types["in_lane"].options(key="moving").enqueue()
    await server.take()

    stuck = await types["absent"].enqueue()
    many = [types[name] for name in ("absent", "too_big", "paused", "one_at_a_time", "one_a_tenant")]
    many += [
        types["plain"].options(delay="300 days"),
        types["plain"].options(depends_on=[stuck]),
        types["in_lane"].options(key="stuck", depends_on=[stuck]),
    ]
    await app.enqueue_many(each.prepare() for each in many for _ in range(101))
    at_once = [await types["one_a_tenant"].options(tenant="other").enqueue(), await types["plain"].enqueue()]
    soon = await types["plain"].options(delay="10m").enqueue()
    in_an_hour = [
        await types["in_lane"].options(key="moving").enqueue(),
        await types["plain"].options(depends_on=[running]).enqueue(),
    ]

    overview = await yard.get("/overview")
    listed = [job["id"] for job in overview["waiting"]]
    hours = [hours_until(job["expected_start"]) for job in overview["waiting"]]
    assert (len(listed), hours[:10]) == (100, [0, 0, 0, 0, 0.2, 1, 1, 1, 1, 2])
    assert hours == sorted(hours)
    assert listed[4] == soon.id and {job.id for job in in_an_hour} <= set(listed[5:9])
    assert {job.id for job in at_once} <= set(listed[:4]) == set(await server.claim_ids(7))
    assert [job["id"] for job in overview["unserved"]] == [stuck.id]


@pytest.mark.parametrize("settings", [{}, {"concurrency": 500}], ids=["pools", "limits"])
async def test_a_long_backlog_fills_the_list_though_there_are_many_short_ones(yard, settings):
    app = App("mill")
    long, *short = (app.job(name=f"type_{number}", **settings)(shop.echo.handler) for number in range(5))
    await yard.register(app)
    for each in (long, *short):
        await server_with_history(yard, (each, ()), app=app, slots=1, types=[each.name])
    await app.enqueue_many(
        each.prepare() for each in [*short, *[long] * 150, *[long.options(delay="300 days")] * 100]
    )

    waiting = (await yard.get("/overview"))["waiting"]
    assert Counter(job["type"] for job in waiting) == {long.name: 96} | {each.name: 1 for each in short}
    assert "scheduled" not in {job["reason"] for job in waiting}
