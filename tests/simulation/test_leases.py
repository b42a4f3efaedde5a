from datetime import UTC, datetime, timedelta

import pytest
from msgspec import Raw

from jobyard import App, Conflict
from jobyard.messages.leases import Outcome
from tests.support import shop


async def test_losses_use_no_attempt_isolate_the_job_and_end_it_at_the_third(world):
    job = await shop.echo.options(attempts=1).enqueue()
    seen = []
    for _ in range(3):
        server = await world.puppet()
        lease = await server.take()
        seen.append((lease.attempt, lease.isolated))
        await server.crash()
    assert seen == [(1, False), (1, False), (1, True)]
    await world.wait(job, "failed", reason="lost")


async def test_a_held_job_waits_for_its_server_or_for_a_person(world):
    returns, needs_help = await shop.transfer.enqueue(), await shop.transfer.enqueue()
    server = await world.puppet()
    first, second = await server.claim()
    await world.lose(server)
    await world.wait(returns, "waiting", reason="unknown")
    await server.finish(first)
    assert not server.stops
    await world.wait(returns, "completed")
    await needs_help.retry()
    await server.offer()
    assert server.stops == {second.token}
    assert (await (await world.puppet()).take()).job_id == needs_help.id


async def test_on_lost_decides_whether_a_job_that_was_handed_back_runs_again(world):
    jobs = [await job_type.enqueue() for job_type in (shop.echo, shop.charge, shop.transfer)]
    server = await world.puppet()
    await server.finish(*await server.claim(), kind="stopped")
    found = [await world.job(job) for job in jobs]
    assert [job["state"] for job in found] == ["waiting", "failed", "waiting"]
    assert [job["reason"] for job in found[1:]] == ["lost", "unknown"]


async def test_a_lease_that_never_arrived_is_handed_out_again_at_no_cost(world):
    job = await shop.charge.enqueue()
    server = await world.puppet()
    [missed] = await server.offer(1, keep=False)
    [again] = await server.offer(1, keep=False)
    assert (again.job_id, again.attempt) == (missed.job_id, 1)
    assert await server.offer(0) == []
    lease = await (await world.puppet()).take()
    assert (lease.job_id, lease.attempt) == (job.id, 1)
    assert len((await world.job(job))["history"]) == 1


async def test_a_job_whose_lease_never_arrived_has_not_begun_for_its_lane_or_its_task(world):
    overdue = await shop.post.options(deadline=world.now + timedelta(hours=1)).enqueue("a")
    behind = await shop.post.enqueue("a")
    (_, office), server = await world.with_task(every="1d"), await world.puppet()
    for each in (server, office):
        assert await each.offer(1, keep=False)
        await each.offer(0)
    assert await world.sql("SELECT count(run_started_at) FROM jobyard.task_states") == 0
    await world.ok("PATCH", "/apps/office/tasks/sync/settings", {"enabled": False})
    assert [(run["state"], run["reason"]) for run in await world.runs()] == [("skipped", "disabled")]
    await world.restart_scheduler(away_for="1h")
    assert (await server.take()).job_id == behind.id
    assert await world.facts([overdue], "state", "queue_state") == [("timed_out", 1800)]


async def test_only_a_servers_newest_offer_is_served_and_only_once(world):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(3))
    server = await world.puppet()
    await server.offer(0)
    [lease] = await server.offer(1)
    server.held.clear()
    await server.send(free=5, sequence=1)
    await server.send(free=5, sequence=2)
    await shop.echo.enqueue()
    assert await world.sql("SELECT array_agg(id) FROM jobyard.jobs WHERE state = 'running'") == [lease.job_id]


async def test_a_cancel_holds_even_if_the_server_is_lost_but_not_if_the_job_completes_first(world):
    lost, done = await shop.echo.enqueue(), await shop.echo.enqueue()
    server = await world.puppet()
    leases = await server.claim()
    await lost.cancel()
    await done.cancel()
    assert server.stops == {lease.token for lease in leases}
    await server.finish(leases[1])
    await server.crash()
    await world.wait(lost, "canceled")
    await world.wait(done, "completed", cancel=None)


async def test_a_type_can_refuse_to_be_canceled_while_it_runs(world):
    running, waiting = await shop.print_labels.enqueue(), await shop.print_labels.enqueue()
    await (await world.puppet()).take()
    with pytest.raises(Conflict, match="not cancelable"):
        await running.cancel()
    await waiting.cancel()
    await world.wait(waiting, "canceled")


async def test_one_bad_result_leaves_the_rest_of_its_batch_untouched(world):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(4))
    server = await world.puppet()
    leases = await server.claim()
    results = [b'"\xff"', b"[" * 65 + b"]" * 65, b'"%b"' % (b"x" * 300_000), b'"\\u0000"']
    pairs = zip(leases, results, strict=True)
    await server.offer(
        outcomes=[Outcome(each.job_id, each.token, "completed", Raw(raw)) for each, raw in pairs]
    )
    jobs = [await world.job(lease.job_id) for lease in leases]
    assert [job["state"] for job in jobs] == ["failed", "failed", "failed", "completed"]
    assert jobs[3]["result"] == "\0"


async def test_a_lost_servers_open_offer_is_not_served(world):
    job = await shop.echo.enqueue()
    server = await world.puppet()
    await server.take()
    assert await server.offer(1) == []
    await server.crash()
    await world.wait(job, "waiting")
    assert await world.event_names(job) == ["queued", "started", "lost"]


async def test_a_job_that_many_handlers_await_is_handed_out_once(world):
    job, server = await shop.echo.enqueue(), await world.puppet()
    await server.send(free=5, enough_of=["echo"], awaited=[job.id] * 3)
    assert [lease.job_id for lease in await server.answer()] == [job.id]


async def test_a_lease_says_whether_a_newer_release_could_take_arguments_that_do_not_fit(world):
    servers = []
    for version in ("1", "2"):
        app = App("mill", version=version)
        grind = app.job(name="grind")(shop.echo.handler)
        await world.register(app, "declare")
        servers.append(await world.puppet(app))
    job = await grind.enqueue()
    assert [(await server.run("unfit")).older_release for server in servers] == [True, False]
    await world.wait(job, "failed", reason="arguments")


async def test_a_snooze_until_a_time_ends_at_that_time_however_late_it_is_reported(world):
    await shop.echo.enqueue()
    server, morning = await world.puppet(), world.now + timedelta(hours=9)
    await server.run("snooze", until=datetime.min.replace(tzinfo=UTC))
    await server.run("snooze", until=morning)
    assert await world.sql("SELECT run_at FROM jobyard.jobs") == morning
