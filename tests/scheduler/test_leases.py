import asyncio
from datetime import timedelta

import pytest
from msgspec import Raw

from jobyard import Unavailable
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.leases import Offer, Server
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


async def test_a_lease_for_a_server_that_has_vanished_comes_back_at_once(yard):
    await yard.shorten_lease(600)
    job = await shop.charge.enqueue()
    ghost = Server(id="ghost", name="ghost", release=shop.app.declaration().release, cpus=1, slots=1)
    await yard.bus.publish(
        subjects.scheduler("shop", "offer"), encode(Offer(server=ghost, sequence=1, free=1))
    )
    await until(lambda: yard.sql("SELECT sequence = 3 AND server IS NULL FROM jobyard.jobs"))
    assert (await (await yard.puppet()).take()).job_id == job.id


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


@pytest.mark.parametrize("within_a_statement", [False, True])
async def test_a_frozen_holder_of_the_apps_lock_loses_it(yard, within_a_statement):
    frozen = Database(yard.database_url, "a frozen scheduler")
    with pytest.raises(Unavailable):
        async with frozen.locked(Lock.APP, "shop") as connection:
            if within_a_statement:
                await connection.prepare("SELECT $1::integer")
            job = await shop.echo.enqueue()
    assert (await (await yard.puppet()).take()).job_id == job.id


async def test_leases_carry_labels_and_stay_within_the_size_of_a_message(yard):
    labels = {f"{number:\x01<256}": "\x01" * 256 for number in range(32)}
    await shop.app.enqueue_many(shop.echo.options(labels=labels).prepare() for _ in range(12))
    server = await yard.puppet()
    first, second = await server.claim(), await server.claim()
    assert first and second
    assert [lease.labels for lease in first + second] == [labels] * 12


async def test_a_server_is_told_which_attempts_it_stops_because_their_time_is_up(yard):
    app, server = await yard.with_task(every="1d", run_timeout="500ms")
    run = await server.take()
    job = await app.types["report"].enqueue(1, 2)
    canceled = await server.take()
    await job.cancel()
    await until(lambda: server.stops == {run.token, canceled.token})
    assert server.timed_out == {run.token}
