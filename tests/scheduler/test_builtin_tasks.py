import asyncio
from datetime import UTC, datetime, timedelta

from msgspec import Raw

from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import Assignment, Lease, LogLine, Offer, Report
from jobyard_scheduler.maintenance.retention import Retention
from jobyard_scheduler.maintenance.server import BuiltInServer
from jobyard_server.database.pool import Database, Lock, also_lock
from tests.support import shop
from tests.support.waiting import until


async def run(yard, name):
    """Switched on, a task that has never run is due at once. Returns its result."""
    await yard.ok("PATCH", f"/apps/system/tasks/{name}/settings", {"enabled": True})
    await until(lambda: yard.runs(name, "system"))
    return (await yard.wait((await yard.runs(name, "system"))[0]["id"], "completed"))["result"]


async def test_the_built_in_tasks_have_ordinary_settings(yard):
    tasks = (await yard.get("/apps/system/tasks"))["items"]
    fields = ("enabled", "group", "every", "error_window", "error_pause")
    assert {task["name"]: [task["defaults"][field] for field in fields] for task in tasks} == {
        "abort_overdue_jobs": [True, "maintenance", "00:10:00", "04:00:00", "01:00:00"],
        "delete_old_jobs": [True, "maintenance", "03:00:00", "12:00:00", "1.00:00:00"],
        "delete_old_audit_records": [True, "maintenance", "06:00:00", "1.00:00:00", "1.00:00:00"],
    }


async def test_the_abort_task_ends_overdue_jobs_whether_they_wait_or_run(yard):
    soon = datetime.now(UTC) + timedelta(hours=1)
    running = await shop.echo.options(deadline=soon).enqueue()
    server = await yard.puppet()
    lease = await server.take()
    waiting = await shop.echo.options(deadline=soon, delay="1d").enqueue()
    in_time = await shop.echo.options(deadline=soon + timedelta(days=1)).enqueue()
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers"))
    await yard.sql("UPDATE jobyard.jobs SET deadline = deadline - interval '1 hour'")
    # It has running jobs in memory.
    await yard.restart_scheduler()
    assert await run(yard, "abort_overdue_jobs") == 2
    assert server.stops == {lease.token}
    await server.finish(lease, kind="stopped")
    for job in (running, waiting):
        await yard.wait(job, "timed_out", reason="deadline")
    assert (await yard.job(in_time))["state"] == "waiting"
    overview = await yard.get("/overview")
    assert ([each["app"] for each in overview["servers"]], overview["last_24h"]["completed"]) == (["shop"], 1)
    assert len((await yard.get("/jobs"))["items"]) == 3


async def test_jobs_past_the_retention_in_force_are_deleted_with_their_attempts_and_logs(yard):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(2_200))
    kept = [(await shop.add.enqueue(1)).id]
    await yard.ok("POST", "/apps/shop/tasks", {"name": "keeps", "type": "echo", "retention": "90d"})
    await yard.ok(
        "POST", "/apps/shop/tasks", {"name": "drops", "type": "add", "args": {"a": 1}, "retention": "1d"}
    )
    kept.append((await yard.ok("POST", "/apps/shop/tasks/keeps/run"))["id"])
    await yard.ok("POST", "/apps/shop/tasks/drops/run")
    server = await yard.puppet(slots=3_000)
    leases = await server.claim(1_500) + await server.claim(1_500)
    line = LogLine(0, datetime.now(UTC), "INFO", "shop", "hello")
    await server.offer(reports=[Report(leases[0].job_id, leases[0].token, lines=[line])])
    await server.finish(*leases, kind="fail")
    kept.append((await shop.echo.enqueue()).id)
    await yard.sql("UPDATE jobyard.finished_jobs SET finished_at = finished_at - interval '10 days'")
    await yard.ok("PATCH", "/apps/shop/types/echo/settings", {"retention": "9d"})
    assert await run(yard, "delete_old_jobs") == 2_201
    assert [job["id"] for job in (await yard.get("/jobs"))["items"]] == kept[::-1]
    assert await yard.sql("SELECT count(*) FROM jobyard.attempts") == 2
    assert await yard.sql("SELECT count(*) FROM jobyard.log_lines") == 0
    assert (await yard.get("/overview"))["last_24h"]["failed"] == 2_203


async def test_a_job_that_comes_to_be_needed_while_it_is_being_deleted_stays_until_it_is_not(yard):
    parent, _, failed = [await shop.echo.enqueue() for _ in range(3)]
    server = await yard.puppet()
    leases = await server.claim()
    await server.finish(*leases[:2])
    await server.finish(leases[2], kind="fail")
    dependent = await shop.add.enqueue(1)
    await yard.override("types/echo", retention="1ms")
    await yard.scheduler.stop()
    database = Database(yard.database_url, "test")
    yard.callback(database.close)
    retention, turn = Retention(database), await yard.connect()
    async with turn.transaction():
        await also_lock(turn, Lock.APP, "shop")
        deleting = asyncio.create_task(retention.delete_old_jobs())
        await until(
            lambda: yard.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
        )
        await turn.execute(
            "INSERT INTO jobyard.dependencies VALUES ($1, $2, 'met', false)", dependent.id, parent.id
        )
        await turn.execute(
            "UPDATE jobyard.jobs SET state = 'waiting', finished_at = NULL WHERE id = $1", failed.id
        )
    assert await deleting == 1
    assert [job["id"] for job in (await yard.get("/jobs"))["items"]] == [dependent.id, failed.id, parent.id]
    await yard.sql("DELETE FROM jobyard.dependencies")
    assert await retention.delete_old_jobs() == 1


async def test_a_built_in_task_that_is_run_again_at_once_takes_one_attempt(yard):
    await run(yard, "abort_overdue_jobs")
    await until(lambda: yard.sql("SELECT now() - max(finished_at) > '0.5 s' FROM jobyard.finished_jobs"))
    again = await yard.ok("POST", "/apps/system/tasks/abort_overdue_jobs/run")
    assert len((await yard.wait(again["id"], "completed"))["history"]) == 1


async def test_a_built_in_job_that_is_stopped_before_it_begins_leaves_its_server_at_work(bare_yard):
    bus, outcomes, is_wanted = bare_yard.bus, [], asyncio.Event()
    lease = Lease(7, 1, "chore", Raw(b"{}"), 1, 1, "task:system")

    async def answer(message):
        offer = decode(message.data, Offer)
        outcomes.extend(offer.outcomes)
        to = subjects.server("system", offer.server.id)
        leases = [lease] if offer.sequence == 1 else []
        await bus.publish(to, encode(Assignment(sequence=offer.sequence, leases=leases, lease_seconds=15)))
        await bus.publish(to, encode(Assignment(stop=[lease.token], lease_seconds=15)))

    await bus.client()
    await bus.listen(subjects.scheduler("system", "offer"), answer)
    is_wanted.set()
    server = asyncio.create_task(BuiltInServer(bus, {"chore": lambda _: asyncio.Future()}, is_wanted).run())
    bare_yard.callback(server.cancel)
    await until(lambda: outcomes or server.done())
    assert [(outcome.job_id, outcome.kind) for outcome in outcomes] == [(7, "stopped")]


async def test_audit_records_past_their_retention_are_deleted(yard):
    await yard.ok("PATCH", "/apps/shop/settings", {"fair": False})
    await yard.sql("UPDATE jobyard.audit SET at = at - interval '8 days'")
    await yard.ok("PATCH", "/apps/system/settings", {"audit_retention": "7d"})
    assert await run(yard, "delete_old_audit_records") == 1
    assert {record["app"] for record in (await yard.get("/audit"))["items"]} == {"system"}


async def test_no_audit_record_is_deleted_while_the_stored_settings_are_invalid(yard):
    await yard.ok("PATCH", "/apps/system/settings", {"audit_retention": "3000d"})
    await yard.sql("UPDATE jobyard.audit SET at = at - interval '400 days'")
    await yard.sql("""
        WITH raised AS (UPDATE jobyard.apps SET version = version + 1 WHERE name = 'system' RETURNING version)
        UPDATE jobyard.definitions SET overrides = overrides || '{"fair": 7}', revision = (TABLE raised)
        WHERE app = 'system' AND kind = 'app'
    """)
    assert await run(yard, "delete_old_audit_records") == 0
