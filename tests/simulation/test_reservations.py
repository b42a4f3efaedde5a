"""Jobs that a server holds ahead of its slots."""

import json
from datetime import timedelta

import pytest

from jobyard.errors import Conflict

ECHO = {"type": "echo"}
ROW = "SELECT state, reason, attempt, losses, sequence FROM jobyard.jobs WHERE id = $1"


async def offer(world, server):
    await world.pass_time(timedelta(milliseconds=1))
    world.deliver(server.offer())
    await world.settle()


async def new_server(world):
    server = world.add_server(slots=1)
    server.wants_ahead = 5
    await offer(world, server)
    return server


async def crash(world, server):
    server.state = "crashed"
    await world.pass_time(timedelta(seconds=1))
    world.call_the_roll()
    await world.settle()


async def row(world, job_id):
    return tuple(await world.connection.fetchrow(ROW, job_id))


@pytest.mark.parametrize(
    "job",
    [{"type": "charge"}, ECHO | {"queue": "mail"}, ECHO | {"unique": "u"}, {"type": "add"}],
    ids=["on_lost", "lane", "unique", "limit"],
)
async def test_only_jobs_that_may_run_again_at_no_cost_are_reserved_and_none_passes_another(world, job):
    await world.override("type", "add", concurrency=9)
    _, second, _, _ = await world.ask(world.new_enqueue(ECHO, ECHO, job, ECHO))
    assert [lease.job_id for lease in (await new_server(world)).ahead] == [second]


async def test_a_crash_does_not_count_against_a_reserved_job_but_one_that_causes_crashes_still_fails(world):
    _, poison = await world.ask(world.new_enqueue(ECHO, ECHO))
    server = await new_server(world)
    await world.change_owner()
    await offer(world, server)
    await crash(world, server)
    assert await row(world, poison) == ("waiting", None, 1, 0, 3)
    for _ in range(5):
        server = await new_server(world)
        assert not server.ahead
        await crash(world, server)
    assert (await row(world, poison))[:4] == ("failed", "lost", 1, 3)


async def test_a_job_that_is_retried_and_reserved_in_one_turn_comes_with_its_arguments(world):
    _, job_id = await world.ask(world.new_enqueue(ECHO, ECHO | {"args": {"value": 7}}))
    await world.ask(world.new_command("act", verb="cancel", job_id=job_id))
    server = await new_server(world)
    await offer(world, server)
    await world.ask(world.new_command("act", verb="retry", job_id=job_id))
    assert [json.loads(bytes(lease.args)) for lease in server.ahead] == [{"value": 7}]


@pytest.mark.parametrize("has_begun", [False, True])
async def test_an_action_allows_for_a_reserved_job_having_begun(world, has_begun):
    _, job_id = await world.ask(world.new_enqueue(ECHO, ECHO))
    server = await new_server(world)
    if has_begun:
        server.end(*server.running)
    with pytest.raises(Conflict, match="is running"):
        await world.ask(world.new_command("act", verb="pause", job_id=job_id))
    await world.ask(world.new_command("act", verb="cancel", job_id=job_id))
    assert (await row(world, job_id))[0] == "running"
    await offer(world, server)
    assert (await row(world, job_id))[:3] == ("canceled", "canceled", has_begun)


@pytest.mark.parametrize("verb", ["cancel", "delete"])
async def test_an_action_for_waiting_jobs_leaves_alone_a_reserved_one_that_has_begun(world, verb):
    _, job_id = await world.ask(world.new_enqueue(ECHO, ECHO))
    server = await new_server(world)
    server.end(*server.running)
    with pytest.raises(Conflict, match="is now running"):
        await world.ask(world.new_command("act", verb=verb, job_id=job_id, if_state="waiting"))
    assert not await world.ask(
        world.new_command("act_in_bulk", verb=verb, job_ids=[job_id], states=["waiting"])
    )
    server.end(*server.running)
    await offer(world, server)
    assert (await row(world, job_id))[0] == "completed"


@pytest.mark.parametrize(
    ("setting", "events"),
    [
        ("all", "queued queued started completed started retrying"),
        ("outcomes", "completed retrying"),
        ("failures", "retrying"),
    ],
)
async def test_a_type_can_leave_out_events(world, setting, events):
    await world.override("type", "echo", events=setting)
    await world.ask(world.new_enqueue(ECHO, ECHO))
    server = await new_server(world)
    for kind in ("completed", "error"):
        server.end(*server.running, kind)
        await offer(world, server)
    batches = await world.connection.fetch("SELECT events FROM jobyard.outbox ORDER BY id")
    assert [
        each[2] for (batch,) in batches for each in json.loads(batch) if each[0] == "job"
    ] == events.split()
