import json

from jobyard_scheduler.maintenance.retention import Retention
from jobyard_server.database.pool import Database
from tests.support import shop
from tests.support.waiting import until

ECHO = {"app": "shop", "type": "echo"}


def after(*parents, **options):
    return shop.echo.options(depends_on=parents, **options).enqueue()


async def test_a_job_starts_after_all_that_it_depends_on_have_completed(yard):
    done, server = await after(), await yard.puppet()
    await server.run()
    first, second = await after(), await after()
    child = await after(done, first, second.id, first)
    leases = await server.claim()
    await server.finish(leases[0])
    assert await server.claim() == []
    assert await yard.facts([child], "reason", "depends_on") == [
        ("dependency", [done.id, first.id, second.id])
    ]
    assert (await yard.get("/overview"))["waiting"][0]["depends_on"] == [second.id]
    await server.finish(leases[1])
    assert await server.drain() == [child.id]


async def test_a_batch_with_very_many_dependencies_is_admitted_over_several_turns(yard):
    parents = (await yard.ok("POST", "/jobs/batch", {"jobs": [ECHO] * 600}))["ids"]
    await yard.sql("SELECT jobyard.enqueue_many($1)", json.dumps([ECHO | {"depends_on": parents}] * 100))
    await until(lambda: yard.sql("SELECT count(*) = 700 FROM jobyard.jobs"))
    assert len({event["time"] for event in await yard.events()}) == 3


async def test_retention_keeps_the_dependencies_of_jobs_in_the_inbox_and_in_open_transactions(yard):
    parents = [(await shop.add.enqueue(1)).id for _ in range(3)]
    await (server := await yard.puppet()).drain()
    await yard.override("types/add", retention="1ms")
    await yard.scheduler.stop()
    database, caller = Database(yard.database_url, "test"), await yard.connect()
    yard.callback(database.close)
    children = [await shop.echo.options(depends_on=parents[:1], conn=caller).enqueue()]
    async with caller.transaction():
        children.append(await shop.echo.options(depends_on=parents[1:2], conn=caller).enqueue())
        assert await Retention(database).delete_old_jobs() == 1
    await yard.start_scheduler()
    assert await server.drain() == [child.id for child in children]
    assert await Retention(database).delete_old_jobs() == 2
