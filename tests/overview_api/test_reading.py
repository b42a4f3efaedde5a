import pytest

from jobyard.messages.leases import Report
from tests.support import shop
from tests.support.waiting import until


async def test_the_overview_shows_servers_running_and_waiting_jobs_and_totals(yard):
    jobs = [await shop.echo.options(description=f"job {number}").enqueue() for number in range(6)]
    later = await shop.echo.options(delay="1h").enqueue()
    server = await yard.puppet(name="worker-1", slots=4, cpu_load=0.25)
    done, failed, slow, running = await server.claim(4)
    await server.finish(done)
    await server.finish(failed, kind="fail")
    await yard.sql("UPDATE jobyard.averages SET run_seconds = 0")
    await server.finish(slow, kind="fail")
    await server.offer(reports=[Report(running.job_id, running.token, 0.5, "half")])
    await jobs[4].cancel()
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers"))
    overview = await yard.get("/overview")
    [shown] = overview["servers"]
    expected = {
        "name": "worker-1",
        "app": "shop",
        "state": "active",
        "slots": 4,
        "active_slots": 1,
        "cpu_load": 0.25,
    }
    assert expected.items() <= shown.items()
    [job] = overview["running"]
    assert (job["description"], job["server"], job["progress"]["message"]) == ("job 3", "worker-1", "half")
    assert job["late"]
    assert [(job["id"], job["reason"]) for job in overview["waiting"]] == [
        (jobs[5].id, "no_slot"),
        (later.id, "scheduled"),
    ]
    assert overview["counts"] == {"running": 1, "waiting": 2}
    await yard.sql("DELETE FROM jobyard.finished_jobs")
    assert (await yard.get("/overview", app="other"))["last_24h"] == {
        "failed": 2,
        "completed": 1,
        "canceled": 1,
    }


async def test_an_average_starts_at_the_first_value_and_then_moves_a_fifth_of_the_way(yard):
    server, average = await yard.puppet(), None
    for batch in (2, 1, 3):
        await shop.app.enqueue_many(shop.echo.prepare() for _ in range(batch))
        leases = [await server.take() for _ in range(batch)]
        await server.finish(*leases)
        for lease in leases:
            job = await yard.job(lease.job_id)
            average = job["run_seconds"] if average is None else (average * 4 + job["run_seconds"]) / 5
        assert job["average_run_seconds"] == pytest.approx(average, abs=1e-6)


async def test_jobs_are_listed_newest_first_under_any_filter_a_page_at_a_time(yard):
    first = await shop.echo.options(
        tenant="a%", labels={"batch": "7"}, description="Große Rechnung"
    ).enqueue()
    second = await shop.add.options(delay="1h", content={"name": "Q3"}).enqueue(1)
    third, hidden = await shop.echo.enqueue(), await shop.vacuum.enqueue()
    await third.cancel()
    for query, expected in [
        ({}, [third, second, first]),
        ({"system": "true"}, [hidden, third, second, first]),
        ({"type": "echo", "state": "waiting,running"}, [first]),
        ({"tenant": "a%"}, [first]),
        ({"tenant": "%"}, []),
        ({"label": "batch=7"}, [first]),
        ({"label": "batch"}, [first]),
        ({"content": "Q3"}, [second]),
        ({"q": "RECHNUNG"}, [first]),
        ({"reason": "scheduled"}, [second]),
        ({"reason": "no_server"}, [first]),
        ({"since": (await yard.job(second))["created_at"]}, [third, second]),
    ]:
        ids, page = [], {"next": ""}
        while page["next"] is not None:
            page = await yard.get("/jobs", limit=2, cursor=page["next"], **query)
            ids += [job["id"] for job in page["items"]]
        assert ids == [job.id for job in expected], query


async def test_a_page_of_large_jobs_is_cut_short_and_goes_on(yard):
    await shop.app.enqueue_many(shop.echo.prepare("x" * 250_000) for _ in range(40))
    first = await yard.get("/jobs")
    rest = await yard.get("/jobs", cursor=first["next"])
    assert (len(first["items"]), len(rest["items"]), rest["next"]) == (34, 6, None)


async def test_a_bad_filter_cursor_or_id_is_never_a_fault(yard):
    queries = [
        {"state": "done"},
        {"limit": 1001},
        {"cursor": "x"},
        {"since": "today"},
        {"tenant": "\0"},
        {"stat": "x"},
    ]
    for query in queries:
        assert (await yard.call("GET", "/jobs", **query))[0] == 400, query
    assert 'the nearest is "failed"' in (await yard.call("GET", "/jobs", state="faild"))[1]["detail"]
    _, problem = await yard.call("GET", "/jobs", state="done")
    assert ("completed" in problem["detail"], "nearest" in problem["detail"]) == (True, False)
    for path in (
        "/jobs/0",
        f"/jobs/{10**30}",
        "/jobs/x",
        "/jobs/%00/log",
        "/apps/%00",
        "/apps/shop/types/x",
        "/x",
    ):
        status, problem = await yard.call("GET", path)
        assert (status, problem["status"]) == (404, 404), path


async def test_apps_and_types_show_their_settings(yard):
    assert "shop" in [app["name"] for app in (await yard.get("/apps"))["items"]]
    assert len((await yard.get("/apps/shop/types"))["items"]) == len(shop.app.types)
    settings = (await yard.get("/apps/shop/types/print_labels"))["settings"]
    assert (settings["priority"], settings["backoff"], settings["retention"]) == (
        75,
        "00:00:05",
        "30.00:00:00",
    )
