import asyncio
import signal

import pytest

from jobyard.errors import Unavailable
from jobyard.messages import subjects
from jobyard_server.database.pool import Database, Lock
from jobyard_server.schema.migrate import migrate
from jobyard_server.schema.version import MIGRATIONS
from tests.support import shop
from tests.support.processes import free_port
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN


async def test_services_are_alive_but_unready_while_postgresql_and_nats_are_away(bare_yard):
    await asyncio.to_thread(bare_yard.nats.stop)
    away = {"JOBYARD_DATABASE_URL": f"postgresql://jobyard:hunter2@127.0.0.1:{free_port()}/jobs"}
    services = [
        bare_yard.process(*command, **away)
        for command in (
            ["settings-service"],
            ["scheduler"],
            ["overview-api", "--port", bare_yard.port],
            ["executor", "tests.support.shop:app"],
        )
    ]
    for service in services:
        await until(lambda service=service: "waiting for NATS" in service.output, 60)
        assert [await service.probe(path) for path in ("/healthz", "/readyz", "/metrics")] == [200, 503, 200]
        assert "hunter2" not in service.output
        service.signal(signal.SIGTERM)
    assert [await service.exit_code() for service in services] == [0, 0, 0, 0]


async def test_running_services_stand_still_while_the_schema_is_newer_or_older(yard):
    services, last = [each.service for each in (yard.settings, yard.scheduler, yard.api)], len(MIGRATIONS)
    add, remove = (
        "INSERT INTO jobyard.migrations VALUES ($1)",
        "DELETE FROM jobyard.migrations WHERE number = $1",
    )
    for change, undo, number, advice in (
        (add, remove, last + 1, "upgrade Jobyard"),
        (remove, add, last, "run `jobyard migrate`"),
    ):
        await yard.sql(change, number)
        await until(lambda advice=advice: all(advice in (each.unready() or "") for each in services))
        status, problem = await yard.call("GET", "/jobs")
        assert (status, advice in problem["detail"]) == (503, True)
        await yard.sql(undo, number)
        await until(lambda: not any(each.unready() for each in services))
    await yard.wait(await shop.add.enqueue(1), "waiting")


async def test_a_migration_waits_for_open_turns_and_no_turn_of_the_old_version_follows_it(
    bare_yard, monkeypatch, tmp_path
):
    yard, database = bare_yard, Database(bare_yard.database_url, "test")
    (tmp_path / "next.sql").write_text("SELECT")
    monkeypatch.setattr("jobyard_server.schema.migrate.MIGRATIONS", [*MIGRATIONS, tmp_path / "next.sql"])
    async with database.locked(Lock.APP, "shop"):
        migration = asyncio.create_task(migrate(await yard.connect()))
        await until(
            lambda: yard.sql(
                "SELECT true FROM pg_locks WHERE relation = 'jobyard.migrations'::regclass AND NOT granted"
            )
        )
    assert await migration == 1
    with pytest.raises(Unavailable, match="upgrade Jobyard"):
        async with database.locked(Lock.APP, "shop"):
            pass
    database.close()


async def test_a_scheduler_whose_turns_keep_failing_is_unready_until_one_succeeds(yard):
    yard.expects_faults, scheduler = True, yard.scheduler.service
    await shop.echo.enqueue()
    await yard.sql("ALTER TABLE jobyard.unsettled RENAME TO mislaid")
    # The next turn must load the app anew, which reads that table.
    await yard.sql("UPDATE jobyard.owners SET epoch = epoch + 1 WHERE app = 'shop'")
    await yard.bus.publish(subjects.wake("shop"))
    await until(lambda: "shop" in (scheduler.unready() or ""))
    await yard.sql("ALTER TABLE jobyard.mislaid RENAME TO unsettled")
    await until(lambda: not scheduler.unready())


async def test_the_api_answers_a_request_that_was_still_arriving_at_sigterm(yard):
    port = free_port()
    api = await yard.process("overview-api", "--port", port).ready()
    body = b'{"app": "shop", "type": "add", "args": {"a": 1}}'
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        f"POST /api/v1/jobs HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n"
        f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode()
    )
    assert b"100 Continue" in await reader.readuntil(b"\r\n\r\n")
    api.signal(signal.SIGTERM)

    async def is_draining():
        return await api.probe("/readyz") == 503

    await until(is_draining)
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", port)
    writer.write(body)
    answer = await reader.read()
    writer.close()
    assert (answer.startswith(b"HTTP/1.1 201"), b"Connection: close" in answer) == (True, True), answer
    assert await api.exit_code() == 0
