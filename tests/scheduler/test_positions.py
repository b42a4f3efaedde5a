"""Services remember how far they have read. That must hold whatever commits meanwhile, or is undone."""

import json
import shutil
import subprocess

import pytest

from jobyard_cli.dev.nats import LocalNats
from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_cli.dev.programs import find_postgres
from jobyard_scheduler.jobs.inbox import InboxCursor
from jobyard_server.schema.migrate import migrate_when_reachable
from tests.support.yard import Yard

ECHO = "/apps/shop/types/echo"
# As another replica of the settings-service would, unnoticed by these.
SAVE = """
    WITH raised AS (UPDATE jobyard.apps SET version = %d WHERE name = 'shop' RETURNING version)
    UPDATE jobyard.definitions SET overrides = '{"attempts": 7}', revision = (TABLE raised)
    WHERE name = '%s'
"""


def enqueue(connection, **options):
    return connection.fetchval("SELECT jobyard.enqueue('shop', 'echo', options => $1)", json.dumps(options))


def psql(url, *commands):
    subprocess.run([find_postgres().with_name("psql"), url, "-c", ";".join(commands)], check=True)


@pytest.mark.parametrize("is_the_older", [True, False])
async def test_a_transaction_that_commits_within_a_turn_keeps_its_order_and_its_dependencies(
    yard, monkeypatch, is_the_older
):
    late, early, take = await yard.connect(), await yard.connect(), InboxCursor.read

    async def commit_and_take(*arguments):
        if late.is_in_transaction():
            await late.execute("COMMIT")
        return await take(*arguments)

    monkeypatch.setattr(InboxCursor, "read", commit_and_take)
    for connection in (late, early) if is_the_older else (early, late):
        await connection.execute("BEGIN; SELECT pg_current_xact_id()")
    first = await enqueue(late, queue="mail")
    await enqueue(early, delay="1d")
    second, dependent = await enqueue(late, queue="mail"), await enqueue(late, depends_on=[first])
    await enqueue(early, delay="1d")
    await early.execute("COMMIT")
    server = await yard.puppet()
    assert [(await server.run()).job_id for _ in range(3)] == [first, second, dependent]


async def test_a_failover_that_loses_commits_hides_no_later_job_event_or_save(tmp_path, monkeypatch):
    """The services share this loop, so they sleep through each change of server, as behind a pooler."""
    data, behind = tmp_path / "postgres/data", tmp_path / "behind"
    with LocalPostgres(data.parent) as postgres, LocalNats(tmp_path / "nats") as nats:
        await migrate_when_reachable(postgres.url)
        async with Yard(postgres.url, nats, tmp_path, monkeypatch) as yard:
            await yard.start_services()
            postgres.stop()
            shutil.copytree(data, behind)
            postgres.start()
            connection, server = await yard.connect(), await yard.puppet()
            await connection.execute(SAVE % (100, "echo"))
            for _ in range(50):
                await enqueue(connection)
                await server.run()
            await yard.events()
            assert (await yard.get(ECHO))["overrides"] == {"attempts": 7}

            postgres.kill()
            shutil.rmtree(data)
            behind.rename(data)
            postgres.start()
            later = """SELECT jobyard.enqueue('shop', 'echo', options => '{"tenant": "later"}')"""
            psql(postgres.url, SAVE % (200, "add"), later)
            lease = await server.run()
            assert (lease.tenant, lease.attempts) == ("later", 10)
            assert (await yard.get(ECHO))["overrides"] == {}
            events = [each for each in await yard.events() if each["data"].get("tenant") == "later"]
            assert [event["data"]["state"] for event in events] == ["waiting", "running", "completed"]
