"""One scheduler owns each app, and what breaks its turns breaks nothing else."""

import json
import signal

import pytest

from jobyard import App
from jobyard.errors import Invalid
from jobyard_scheduler.jobs import admission
from jobyard_scheduler.tasks import runs
from tests.support import shop
from tests.support.waiting import until

SHARES = "SELECT ARRAY(SELECT count(*) FROM jobyard.owners GROUP BY scheduler ORDER BY 1)"
OWNER = "SELECT scheduler FROM jobyard.owners WHERE app = 'shop'"


async def test_apps_spread_over_the_schedulers_and_move_when_one_stops(yard):
    jobs = [shop.echo]
    for number in range(4):
        app = App(f"app-{number}")
        jobs.append(app.job(shop.echo.handler))
        await yard.register(app)

    async def have_shares(*shares):
        async def match():
            return await yard.sql(SHARES) == list(shares)

        await until(match)
        for job_type in jobs:
            await job_type.enqueue()

    await have_shares(6)
    second, _ = await yard.start_scheduler(), await yard.start_scheduler()
    await have_shares(2, 2, 2)
    await second.stop()
    await have_shares(3, 3)
    assert await yard.sql("SELECT count(*) FROM jobyard.jobs") == 3 * len(jobs)


async def test_a_frozen_scheduler_does_not_carry_out_what_its_successor_has_refused(bare_yard):
    yard = bare_yard
    await yard.start_settings()
    await yard.start_api()
    await yard.register(shop.app)
    frozen = await yard.process("scheduler").ready()
    job, server = await shop.echo.enqueue(), await yard.puppet()
    lease, former = await server.take(), await yard.sql(OWNER)
    frozen.signal(signal.SIGSTOP)
    successor = await yard.start_scheduler()
    assert await yard.sql(OWNER) != former

    # The frozen one has a copy of this in its socket.
    assert (await yard.call("POST", f"/jobs/{job.id}/retry"))[0] == 409
    await server.finish(lease, kind="fail")
    await successor.stop()
    frozen.signal(signal.SIGCONT)
    later = await shop.add.enqueue(1)
    assert await server.drain() == [later.id]
    assert await yard.facts([job], "state") == ["failed"]


async def test_an_entry_of_the_inbox_or_a_request_that_breaks_a_turn_fails_alone(yard, monkeypatch):
    def make_job(turn, new, *others):
        if new.description == "poison":
            raise ZeroDivisionError
        return original(turn, new, *others)

    original, yard.expects_faults = admission.make_job, True
    monkeypatch.setattr(admission, "make_job", make_job)
    connection = await yard.connect()
    async with connection.transaction():
        enqueue = "SELECT jobyard.enqueue('shop', 'echo', options => $1)"
        ids = [
            await connection.fetchval(enqueue, json.dumps({"description": each}))
            for each in ("before", "poison", "after")
        ]
    valid = await shop.echo.enqueue()
    with pytest.raises(Invalid, match="could not store this"):
        await shop.echo.options(description="poison").enqueue()
    assert "made the scheduler fail" in (await yard.wait(ids[1], "failed"))["error"]
    assert sorted(await (await yard.puppet()).drain()) == [ids[0], ids[2], valid.id]


async def test_a_task_that_breaks_a_turn_is_suspended_and_the_others_run_on(yard, monkeypatch):
    def as_run(turn, task):
        if task.name == "poison":
            raise ZeroDivisionError
        return original(turn, task)

    original, yard.expects_faults = runs.as_run, True
    monkeypatch.setattr(runs, "as_run", as_run)
    for name in ("poison", "sound"):
        await yard.ok("POST", "/apps/shop/tasks", {"name": name, "type": "echo", "every": "1h"})
    job = await shop.add.enqueue(1)
    await until(lambda: yard.runs("sound", "shop"))
    assert (await yard.get("/apps/shop/tasks/poison"))["state"] == "suspended"
    assert len(await yard.events("jobyard.events.shop.task.poison.suspended")) == 1
    assert job.id in await (await yard.puppet()).drain()

    monkeypatch.setattr(runs, "as_run", original)
    await yard.ok("POST", "/apps/shop/tasks/poison/resume")
    await until(lambda: yard.runs("poison", "shop"))
