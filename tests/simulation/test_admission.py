import asyncio

import pytest

from jobyard import Conflict
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.commands import Act
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin
from tests.support import shop

ORIGIN = Origin(caller="nats:test", started_by="nats:test")


def send(world, *types, key="key", **options):
    request = Enqueue(
        origin=ORIGIN, key=key, jobs=[NewJob(app="shop", type=name, **options) for name in types]
    )
    return world.bus.request(subjects.scheduler("shop", "enqueue"), encode(request), Accepted)


async def test_entries_of_a_large_batch_find_those_that_were_written_before_them(world):
    jobs = [NewJob(app="shop", type="echo", ref=f"job {number}") for number in range(1_000)]
    jobs[0].unique = jobs[998].unique = "twin"
    jobs[999].depends_on = ["job 0"]
    request = encode(Enqueue(origin=ORIGIN, key="key", jobs=jobs))
    answer = await world.bus.request(subjects.scheduler("shop", "enqueue"), request, Accepted)
    assert (answer.existing, answer.ids[998]) == ([998], answer.ids[0])
    assert await world.sql("SELECT count(*) FROM jobyard.jobs") == 999
    last = shop.echo.job(answer.ids[999])
    assert (await world.job(last))["reason"] == "dependency"

    await shop.echo.job(answer.ids[0]).cancel()
    assert (await world.job(last))["state"] == "skipped"


async def test_a_command_that_is_sent_again_does_nothing_more(world):
    job = await shop.echo.enqueue()
    cancel = encode(Act(verb="cancel", origin=ORIGIN, key="once", job_id=job.id))
    await world.bus.request(subjects.scheduler("shop", "command"), cancel, Accepted)
    await job.retry()
    await world.bus.request(subjects.scheduler("shop", "command"), cancel, Accepted)
    assert (await world.job(job))["state"] == "waiting"


async def test_an_idempotency_key_returns_its_job_even_after_it_has_ended_and_only_to_its_caller(world):
    first = await shop.echo.options(idempotency_key="order-7").enqueue()
    await first.cancel()
    again = await shop.echo.options(idempotency_key="order-7").enqueue()
    assert (again.id, again.existing, first.existing) == (first.id, True, False)
    assert (await send(world, "echo", idempotency_key="order-7")).ids != [first.id]


async def test_a_unique_job_is_returned_while_it_waits_or_runs(world):
    unique = shop.echo.options(unique="report")
    jobs = await asyncio.gather(*(unique.enqueue() for _ in range(20)))
    assert ({job.id for job in jobs}, sum(job.existing for job in jobs)) == ({jobs[0].id}, 19)
    server = await world.puppet()
    lease = await server.take()
    assert (await unique.enqueue()).id == jobs[0].id
    assert not (await unique.options(tenant="acme").enqueue()).existing
    assert not (await shop.where.options(unique="report").enqueue()).existing
    await server.finish(lease)
    assert not (await unique.enqueue()).existing


async def test_a_retry_by_hand_is_refused_while_a_twin_waits(world):
    first = await shop.echo.options(unique="report").enqueue()
    await first.cancel()
    twin = await shop.echo.options(unique="report").enqueue()
    with pytest.raises(Conflict, match=f"job {twin.id} has the same unique key"):
        await first.retry()
    await twin.cancel()
    await first.retry()
    assert (await (await world.puppet()).take()).job_id == first.id
