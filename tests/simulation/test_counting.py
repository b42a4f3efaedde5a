"""What the scheduler leaves for the figures and the error groups."""

from jobyard import App
from jobyard_scheduler.maintenance.retention import Retention
from tests.support import shop

GROUPS = """
    SELECT array_agg((exception, failures, r.version) ORDER BY exception) FROM jobyard.error_groups g
    JOIN jobyard.releases r ON r.release = g.first_release WHERE tenant = ''
"""
COUNTS = """
    SELECT array_agg((measure::text, jobs) ORDER BY measure) FROM (
        SELECT measure, sum(count) AS jobs
        FROM jobyard.figures, unnest(tenants, measures, counts) c (tenant, measure, count)
        WHERE tenant = 'acme' GROUP BY 1
    ) sums
"""


async def test_each_failure_is_noted_once_with_the_release_that_it_ran_under(world):
    servers = {}
    for version in ("1.0", "2.0"):
        app = App("mill", version=version)
        grind = app.job(name="grind", attempts=2, backoff="1ms")(shop.echo.handler)
        fragile = app.job(name="fragile", on_lost="fail")(shop.echo.handler)
        await world.register(app)
        servers[version] = await world.puppet(app)
    await grind.enqueue()
    for _ in range(2):
        await servers["1.0"].run("error", error="KeyError: 7")
    await grind.enqueue()
    await servers["2.0"].run("timeout")
    await servers["2.0"].run()
    await grind.options(deadline="2020-01-01T00:00:00Z").enqueue()
    lost = await fragile.enqueue()
    await servers["2.0"].take()
    await servers["2.0"].crash()
    await world.wait(lost, "failed")
    await world.count()
    assert await world.sql(GROUPS) == [
        ("Deadline passed", 1, "2.0"),
        ("KeyError", 2, "1.0"),
        ("Server lost", 1, "2.0"),
        ("Timed out", 1, "2.0"),
    ]


async def test_retention_deletes_no_job_before_it_is_counted(world):
    await world.override("type", "echo", retention="1ms")
    server = await world.puppet()
    for outcome in ("completed", "completed", "fail"):
        await shop.echo.options(tenant="acme").enqueue()
        await server.run(outcome)
    await world.pass_time("1s")
    assert await Retention(world.database).delete_old_jobs() == 3
    assert await world.sql(COUNTS) == [("e", 1), ("f", 1), ("r", 2), ("w", 2)]
