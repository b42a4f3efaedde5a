import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import Raw

from jobyard import App, Conflict, Unavailable
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.leases import Offer, Outcome, Server
from jobyard_scheduler.dispatch import offers
from jobyard_server.database.pool import Database, Lock
from tests.support import shop
from tests.support.waiting import until


async def test_a_report_with_an_outdated_token_changes_nothing(yard):
    job = await shop.echo.enqueue()
    first, second = await yard.puppet(), await yard.puppet()
    old = await first.take()
    await first.crash()
    new = await second.take()
    assert new.token != old.token
    await first.finish(old, result=Raw(b'"late"'))
    assert (await yard.job(job))["state"] == "running"
    await second.finish(new, result=Raw(b'"right"'))
    await second.finish(new, result=Raw(b'"again"'))
    assert await job.result(30) == "right"
    assert (await yard.event_names(job)).count("completed") == 1


async def test_a_silent_server_is_lost_after_the_lease_and_frees_its_unique_key(yard):
    await yard.shorten_lease(1)
    job = await shop.charge.options(unique="order-1").enqueue()
    await (await yard.puppet(name="silent")).take()
    lost = await yard.wait(job, "failed", reason="lost")
    assert lost["run_seconds"] >= 1
    assert await yard.event_names(job) == ["queued", "started", "lost", "failed"]
    assert [(s["name"], s["state"]) for s in (await yard.get("/overview"))["servers"]] == [("silent", "lost")]
    assert not (await shop.charge.options(unique="order-1").enqueue()).existing


@pytest.mark.parametrize("outage", ["scheduler", "nats", "postgres"])
async def test_after_an_outage_every_server_gets_a_full_lease(yard, outage):
    await yard.shorten_lease(2)
    job, outsider = await shop.echo.enqueue(), await yard.connect()
    await (await yard.puppet()).take()
    await until(lambda: outsider.fetchval("SELECT count(*) FROM jobyard.servers"))
    if outage == "scheduler":
        await yard.scheduler.stop()
    elif outage == "nats":
        yard.nats.kill()
    else:
        await outsider.execute("BEGIN; LOCK jobyard.servers IN EXCLUSIVE MODE")
    await until(lambda: yard.sql("SELECT seen_at < now() - interval '3 s' FROM jobyard.servers"))
    back = await yard.sql("SELECT now()")
    if outage == "scheduler":
        await yard.start_scheduler()
    elif outage == "nats":
        yard.nats.start()
    else:
        await outsider.execute("COMMIT")
    await yard.wait(job, "waiting")
    assert await yard.sql("SELECT finished_at FROM jobyard.attempts") - back >= timedelta(seconds=2)


async def test_losses_use_no_attempt_isolate_the_job_and_end_it_at_the_third(yard):
    job = await shop.echo.options(attempts=1).enqueue()
    seen = []
    for _ in range(3):
        server = await yard.puppet()
        lease = await server.take()
        seen.append((lease.attempt, lease.isolated))
        await server.crash()
    assert seen == [(1, False), (1, False), (1, True)]
    await yard.wait(job, "failed", reason="lost")


async def test_a_held_job_waits_for_its_server_or_for_a_person(yard):
    await yard.shorten_lease(1)
    returns, needs_help = await shop.transfer.enqueue(), await shop.transfer.enqueue()
    server = await yard.puppet()
    first, second = await server.claim()
    await yard.wait(returns, "waiting", reason="unknown")
    await server.finish(first)
    assert not server.stops
    await yard.wait(returns, "completed")
    await needs_help.retry()
    await server.offer()
    assert server.stops == {second.token}
    assert (await (await yard.puppet()).take()).job_id == needs_help.id


async def test_on_lost_decides_whether_a_job_that_was_handed_back_runs_again(yard):
    jobs = [await job_type.enqueue() for job_type in (shop.echo, shop.charge, shop.transfer)]
    server = await yard.puppet()
    await server.finish(*await server.claim(), kind="stopped")
    found = [await yard.job(job) for job in jobs]
    assert [job["state"] for job in found] == ["waiting", "failed", "waiting"]
    assert [job["reason"] for job in found[1:]] == ["lost", "unknown"]


async def test_a_lease_that_never_arrived_is_handed_out_again_at_no_cost(yard):
    job = await shop.charge.enqueue()
    server = await yard.puppet()
    [missed] = await server.offer(1, keep=False)
    [again] = await server.offer(1, keep=False)
    assert (again.job_id, again.attempt) == (missed.job_id, 1)
    assert await server.offer(0) == []
    lease = await (await yard.puppet()).take()
    assert (lease.job_id, lease.attempt) == (job.id, 1)
    assert len((await yard.job(job))["history"]) == 1


async def test_a_job_whose_lease_never_arrived_has_not_begun_for_its_lane_or_its_task(yard):
    overdue, behind = await shop.post.enqueue("a"), await shop.post.enqueue("a")
    (_, office), server = await yard.with_task(every="1d"), await yard.puppet()
    await until(yard.runs)
    for each in (server, office):
        assert await each.offer(1, keep=False)
        await each.offer(0)
    assert await yard.sql("SELECT count(run_started_at) FROM jobyard.task_states") == 0
    await yard.ok("PATCH", "/apps/office/tasks/sync/settings", {"enabled": False})
    assert [(run["state"], run["reason"]) for run in await yard.runs()] == [("skipped", "disabled")]
    await yard.sql("UPDATE jobyard.jobs SET deadline = now() WHERE id = $1", overdue.id)
    await yard.restart_scheduler()
    assert (await server.take()).job_id == behind.id
    assert await yard.facts([overdue], "state", "queue_state") == [("timed_out", 1800)]


async def test_a_lease_for_a_server_that_has_vanished_comes_back_at_once(yard):
    await yard.shorten_lease(600)
    job = await shop.charge.enqueue()
    ghost = Server(id="ghost", name="ghost", release=shop.app.declaration().release, cpus=1, slots=1)
    await yard.bus.publish(
        subjects.scheduler("shop", "offer"), encode(Offer(server=ghost, sequence=1, free=1))
    )
    await until(lambda: yard.sql("SELECT sequence = 3 AND server IS NULL FROM jobyard.jobs"))
    assert (await (await yard.puppet()).take()).job_id == job.id


async def test_only_a_servers_newest_offer_is_served_and_only_once(yard):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(3))
    server = await yard.puppet()
    await server.offer(0)
    [lease] = await server.offer(1)
    server.held.clear()
    await server.send(free=5, sequence=1)
    await server.send(free=5, sequence=2)
    await shop.echo.enqueue()
    assert await yard.sql("SELECT array_agg(id) FROM jobyard.jobs WHERE state = 'running'") == [lease.job_id]


async def test_an_open_offer_is_served_when_a_job_comes_by_any_scheduler(yard, monkeypatch):
    monkeypatch.setattr(offers, "OFFERS_LAPSE_AFTER", timedelta(minutes=1))
    await yard.start_scheduler()
    server = await yard.puppet()
    for _ in range(10):
        assert await server.offer(1) == []
        job = await shop.echo.enqueue()
        assert [lease.job_id for lease in await server.served()] == [job.id]


async def test_two_schedulers_never_hand_out_a_job_twice(yard):
    await yard.start_scheduler()
    seen = []

    async def work(server):
        while len(seen) < 600:
            leases = await server.claim(7)
            seen.extend(lease.job_id for lease in leases)
            await server.finish(*leases)

    async def produce():
        for number in range(60):
            await shop.app.enqueue_many(
                shop.echo.options(tenant=f"t{number % 4}").prepare() for _ in range(10)
            )

    await asyncio.gather(produce(), *[work(await yard.puppet()) for _ in range(3)])
    assert len(set(seen)) == len(seen) == 600
    assert (await yard.get("/overview"))["last_24h"]["completed"] == 600


async def test_a_cancel_holds_even_if_the_server_is_lost_but_not_if_the_job_completes_first(yard):
    lost, done = await shop.echo.enqueue(), await shop.echo.enqueue()
    server = await yard.puppet()
    leases = await server.claim()
    await lost.cancel()
    await done.cancel()
    await until(lambda: server.stops == {lease.token for lease in leases})
    await server.finish(leases[1])
    await server.crash()
    await yard.wait(lost, "canceled")
    await yard.wait(done, "completed", cancel=None)


async def test_a_type_can_refuse_to_be_canceled_while_it_runs(yard):
    running, waiting = await shop.print_labels.enqueue(), await shop.print_labels.enqueue()
    await (await yard.puppet()).take()
    with pytest.raises(Conflict, match="not cancelable"):
        await running.cancel()
    await waiting.cancel()
    await yard.wait(waiting, "canceled")


async def test_one_bad_result_leaves_the_rest_of_its_batch_untouched(yard):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(4))
    server = await yard.puppet()
    leases = await server.claim()
    results = [b'"\xff"', b"[" * 65 + b"]" * 65, b'"%b"' % (b"x" * 300_000), b'"\\u0000"']
    pairs = zip(leases, results, strict=True)
    await server.offer(
        outcomes=[Outcome(each.job_id, each.token, "completed", Raw(raw)) for each, raw in pairs]
    )
    jobs = [await yard.job(lease.job_id) for lease in leases]
    assert [job["state"] for job in jobs] == ["failed", "failed", "failed", "completed"]
    assert jobs[3]["result"] == "\0"


async def test_a_lost_servers_open_offer_is_not_served(yard):
    job = await shop.echo.enqueue()
    server = await yard.puppet()
    await server.take()
    assert await server.offer(1) == []
    await server.crash()
    await yard.wait(job, "waiting")
    assert await yard.event_names(job) == ["queued", "started", "lost"]


@pytest.mark.parametrize("within_a_statement", [False, True])
async def test_a_frozen_holder_of_the_apps_lock_loses_it(yard, within_a_statement):
    frozen = Database(yard.database_url, "a frozen scheduler")
    with pytest.raises(Unavailable):
        async with frozen.locked(Lock.APP, "shop") as connection:
            if within_a_statement:
                await connection.prepare("SELECT $1::integer")
            job = await shop.echo.enqueue()
    assert (await (await yard.puppet()).take()).job_id == job.id


async def test_a_job_that_many_handlers_await_is_handed_out_once(yard):
    job, server = await shop.echo.enqueue(), await yard.puppet()
    await server.send(free=5, enough_of=["echo"], awaited=[job.id] * 3)
    assert [lease.job_id for lease in await server.answer()] == [job.id]


async def test_leases_carry_labels_and_stay_within_the_size_of_a_message(yard):
    labels = {f"{number:\x01<256}": "\x01" * 256 for number in range(32)}
    await shop.app.enqueue_many(shop.echo.options(labels=labels).prepare() for _ in range(12))
    server = await yard.puppet()
    first, second = await server.claim(), await server.claim()
    assert first and second
    assert [lease.labels for lease in first + second] == [labels] * 12


async def test_a_lease_says_whether_a_newer_release_could_take_arguments_that_do_not_fit(yard):
    servers = []
    for version in ("1", "2"):
        app = App("mill", version=version)
        grind = app.job(name="grind")(shop.echo.handler)
        await yard.register(app, "declare")
        servers.append(await yard.puppet(app))
    job = await grind.enqueue()
    assert [(await server.run("unfit")).older_release for server in servers] == [True, False]
    await yard.wait(job, "failed", reason="arguments")


async def test_a_server_is_told_which_attempts_it_stops_because_their_time_is_up(yard):
    app, server = await yard.with_task(every="1d", run_timeout="500ms")
    run = await server.take()
    job = await app.types["report"].enqueue(1, 2)
    canceled = await server.take()
    await job.cancel()
    await until(lambda: server.stops == {run.token, canceled.token})
    assert server.timed_out == {run.token}


async def test_a_snooze_until_a_time_ends_at_that_time_however_late_it_is_reported(yard):
    await shop.echo.enqueue()
    server, morning = await yard.puppet(), datetime.now(UTC) + timedelta(hours=9)
    await server.run("snooze", until=datetime.min.replace(tzinfo=UTC))
    await server.run("snooze", until=morning)
    assert await yard.sql("SELECT run_at FROM jobyard.jobs") == morning
