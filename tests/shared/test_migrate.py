import asyncio

from jobyard_server.schema.version import MIGRATIONS
from tests.support.waiting import until


async def test_a_service_waits_for_the_schema_and_migrate_is_safe_to_run_twice_at_once(bare_yard):
    yard = bare_yard
    await yard.sql("DROP SCHEMA jobyard CASCADE")
    scheduler = yard.process("scheduler")
    await until(lambda: "run `jobyard migrate`" in scheduler.output)
    assert await scheduler.probe("/readyz") == 503
    runs = await asyncio.gather(yard.command("migrate"), yard.command("migrate"))
    assert sorted(runs) == [
        (0, f"Applied {len(MIGRATIONS)} migrations.\n"),
        (0, "The schema is up to date.\n"),
    ]
    await scheduler.ready()


async def test_a_newer_schema_is_left_alone(bare_yard):
    await bare_yard.sql("INSERT INTO jobyard.migrations (number) VALUES (999)")
    code, output = await bare_yard.command("migrate")
    assert (code, "upgrade Jobyard" in output) == (1, True)
