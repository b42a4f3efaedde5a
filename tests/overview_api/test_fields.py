"""What the API says of jobs, lanes, servers and tasks."""

import json
import re
from datetime import datetime

import pytest

from jobyard.messages.leases import Report
from tests.support import shop
from tests.support.waiting import until

JOB = """id uuid app type task state reason detail active blocking late late_seconds description labels
    content parent history priority args result error attempt progress server slots queue key queue_state
    depends_on tenant started_by owner created_at run_at started_at finished_at queue_seconds run_seconds
    average_queue_seconds average_run_seconds"""
SERVER = "name app version state cpus slots active_slots cpu_load snapshot_at"
TASK = "name state creator next_run_at last_success_at average_queue_seconds average_run_seconds warnings"


async def test_times_are_in_utc_whatever_the_zone_of_the_database(bare_yard):
    yard = bare_yard
    await yard.sql(
        f"ALTER DATABASE {await yard.sql('SELECT current_database()')} SET timezone = 'Asia/Tokyo'"
    )
    await yard.start_services()
    job = await shop.echo.options(deadline=datetime.fromisoformat("2999-01-01T00:00+05:00")).enqueue()
    await (await yard.puppet()).run("error")
    await yard.ok("POST", "/tokens", {"name": "a", "role": "user", "expires_at": "2999-01-01T00:00:00+05:00"})
    text = json.dumps([await yard.job(job), await yard.get("/audit"), await yard.events()])
    assert {"Z"} <= set(re.findall(r'T[0-9:.]{8,}([^"]*)"', text)) <= {"Z", "+00:00"}


async def test_a_task_has_averages_of_its_own_and_only_completed_runs_count_for_run_time(yard):
    await yard.ok("POST", "/apps/shop/tasks", {"name": "nightly", "type": "echo"})
    server, runs = await yard.puppet(), []
    for kind in ("completed", "fail"):
        await yard.ok("POST", "/apps/shop/tasks/nightly/run")
        runs.append(await yard.job((await server.run(kind)).job_id))
    task, plain = await yard.get("/apps/shop/tasks/nightly"), await yard.job(await shop.echo.enqueue())
    waited = (runs[0]["queue_seconds"] * 4 + runs[1]["queue_seconds"]) / 5
    assert task["average_queue_seconds"] == pytest.approx(waited, abs=1e-6)
    assert task["average_run_seconds"] == pytest.approx(runs[0]["run_seconds"], abs=1e-6)
    assert task["last_success_at"] == runs[0]["finished_at"]
    assert (plain["average_queue_seconds"], plain["average_run_seconds"], plain["late"]) == (
        None,
        None,
        False,
    )
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers"))
    [shown] = (await yard.get("/overview"))["servers"]
    for names, found in ((JOB, plain), (SERVER, shown), (TASK, task)):
        assert set(names.split()) <= found.keys()


async def test_a_job_that_is_held_says_how_long_it_has_waited_and_can_be_late(yard):
    await shop.send.enqueue()
    await (await yard.puppet()).run()
    first, behind = await shop.send.enqueue(), await shop.send.enqueue()
    dependent = await shop.echo.options(depends_on=[first]).enqueue()
    not_due = await shop.send.options(delay="1d").enqueue()
    await yard.sql("UPDATE jobyard.live_jobs SET created_at = created_at - interval '2 hours 30 seconds'")
    job = await yard.job(behind)
    assert job["detail"].startswith(f"Behind job {first.id}") and job["detail"].endswith(". Has waited 2 h")
    assert job["late_seconds"] == pytest.approx(job["queue_seconds"] - job["average_queue_seconds"])
    assert await yard.facts([dependent], "detail") == [f"Waiting for job {first.id}. Has waited 2 h"]
    assert await yard.facts([not_due], "queue_seconds", "late") == [(None, False)]


async def test_a_lane_is_paused_while_its_first_jobs_type_is(yard):
    await shop.send.options(key="held").enqueue()
    await shop.echo.options(queue="mail", key="free").enqueue()
    await yard.ok("POST", "/apps/shop/types/send/pause")
    lanes = (await yard.get("/apps/shop/queues/mail/lanes"))["items"]
    assert {lane["key"]: lane["status"] for lane in lanes} == {"free": "waiting", "held": "paused"}


async def test_each_status_has_its_detail_and_is_found_by_its_lane_its_error_and_its_time(yard):
    jobs = done, failed, running, canceled = [await shop.send.options(key=n).enqueue() for n in range(4)]
    server = await yard.puppet()
    leases = await server.claim(3)
    await server.finish(leases[0])
    await server.finish(leases[1], kind="fail", error="Card declined\nat line 7")
    await server.offer(reports=[Report(running.id, leases[2].token, 0.5, "page 3")])
    await canceled.cancel("wrong month")
    at, span = r"at [-0-9]{10} [:0-9]{8} UTC", r"[0-9.]+ m?s"
    expected = [
        f"Completed {at} after {span}",
        f"Failed {at} after {span}: Card declined",
        f"Running for {span} on puppet: page 3",
        f"Canceled by shop {at}: wrong month",
    ]
    for pattern, detail in zip(expected, await yard.facts(jobs, "detail"), strict=True):
        assert re.fullmatch(pattern, detail), detail
    await shop.echo.enqueue()
    for query, matching in [
        ({"q": "declined"}, [failed]),
        ({"queue": "mail"}, jobs),
        ({"key": "2"}, [running]),
        ({"until": (await yard.job(failed))["created_at"]}, [done]),
    ]:
        found = (await yard.get("/jobs", **query))["items"]
        assert [job["id"] for job in found] == [job.id for job in reversed(matching)], query
