"""No migration after those of 0.1.0 may hold the services for long."""

import asyncio

import pytest

from jobyard import JobyardError
from jobyard_server.schema.migrate import SERVICES_STOP, migrate, migrate_when_reachable
from jobyard_server.schema.version import MIGRATIONS
from tests.support import shop
from tests.support.waiting import until

RELEASED, ROWS = 4, 2_000
LARGE_TABLES = ["live_jobs", "finished_jobs", "attempts", "log_lines"]
FILL = f"""
    INSERT INTO jobyard.jobs (
        id, uuid, created_at, finished_at, app, type, system, started_by, args, args_bytes, slots, attempts,
        backoff_seconds, max_backoff_seconds, on_lost, state, priority, sequence, unmet, broken, awaited
    )
    SELECT nextval('jobyard.job_ids'), gen_random_uuid(), now(), ended, 'shop', 'add', false, 'nats:shop',
        '{{}}', 2, 1, 1, 5, 5, 'retry', state, 50, 1, 0, 0, false
    FROM generate_series(1, {ROWS}), (VALUES ('waiting', NULL), ('completed', now())) states (state, ended);
    INSERT INTO jobyard.attempts SELECT id, 1, 1, 'server', now(), now(), 'lost' FROM jobyard.jobs;
    INSERT INTO jobyard.log_lines SELECT id, 0, 1, now(), 'INFO', 'shop', 'a line' FROM jobyard.jobs;
    ANALYZE;
"""
# For each table, its file, and how many rows this transaction has read from it or from its indexes.
USE = """
    SELECT oid, relname, relfilenode, pg_stat_get_xact_tuples_returned(oid) + coalesce(
        (SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index WHERE indrelid = c.oid), 0
    ) AS read
    FROM pg_class c WHERE oid = ANY ($1)
"""


async def tables_gone_through(connection, change):
    """The names of the large tables that `change()` rewrites or reads much of. It is then undone."""
    ids = await connection.fetchval(
        "SELECT $1::text[]::regclass[]::oid[]", [f"jobyard.{n}" for n in LARGE_TABLES]
    )
    await connection.execute("SAVEPOINT untouched")
    before = await connection.fetch(USE, ids)
    await change()
    after = {row["oid"]: row for row in await connection.fetch(USE, ids)}
    await connection.execute("ROLLBACK TO untouched")
    return {
        old["relname"]
        for old in before
        if not (new := after.get(old["oid"]))
        or new["relfilenode"] != old["relfilenode"]
        or new["read"] - old["read"] > ROWS / 10
    }


async def test_no_later_migration_rewrites_scans_or_indexes_a_large_table(bare_yard, monkeypatch):
    connection = await bare_yard.connect()
    await connection.execute("DROP SCHEMA jobyard CASCADE")
    with monkeypatch.context() as patch:
        patch.setattr("jobyard_server.schema.migrate.MIGRATIONS", MIGRATIONS[:RELEASED])
        await migrate(connection)
    await connection.execute(FILL)
    await connection.execute("BEGIN")

    # The check itself must tell slow changes from quick ones.
    for statement, tables in {
        "CREATE INDEX ON jobyard.jobs (owner) WHERE owner IS NOT NULL": {"live_jobs", "finished_jobs"},
        "ALTER TABLE jobyard.attempts ALTER attempt TYPE bigint": {"attempts"},
        "ALTER TABLE jobyard.finished_jobs ADD CHECK (priority >= 0)": {"finished_jobs"},
        "SET LOCAL enable_seqscan = off; SELECT sum(job_id) FROM jobyard.log_lines": {"log_lines"},
        "ALTER TABLE jobyard.jobs ADD spare int DEFAULT 0, ADD CHECK (priority >= 0) NOT VALID": set(),
    }.items():
        assert await tables_gone_through(connection, lambda s=statement: connection.execute(s)) == tables

    parts = [file.read_text().rpartition(SERVICES_STOP) for file in MIGRATIONS[RELEASED:]]
    ahead, with_services_stopped = ("".join(each[index] for each in parts) for index in (0, 2))
    under_a_lock = ";".join(each for each in ahead.split(";\n") if " CONCURRENTLY " not in each)
    assert (
        await tables_gone_through(connection, lambda: connection.execute(f"{under_a_lock}; SELECT")) == set()
    )
    await connection.execute(ahead.replace(" CONCURRENTLY ", " "))
    assert await tables_gone_through(connection, lambda: connection.execute(with_services_stopped)) == set()


def test_the_released_migrations_are_unchanged(released):
    files = sorted((released.folder / "shared/jobyard/schema").glob("*.sql"))
    assert [file.read_text() for file in MIGRATIONS[:RELEASED]] == [file.read_text() for file in files]


@pytest.mark.parametrize(
    "holding",
    ["SELECT jobyard.enqueue('shop', 'echo')", "LOCK TABLE jobyard.migrations IN ACCESS SHARE MODE"],
    ids=["an enqueue", "pg_dump"],
)
async def test_services_work_on_while_a_migration_waits_for_an_open_transaction(
    yard, holding, monkeypatch, tmp_path, caplog
):
    (tmp_path / "next.sql").write_text("CREATE TABLE jobyard.new (); ALTER TABLE jobyard.inbox ADD spare int")
    monkeypatch.setattr("jobyard_server.schema.migrate.MIGRATIONS", [*MIGRATIONS, tmp_path / "next.sql"])
    holder = await yard.connect()
    async with holder.transaction():
        await holder.execute(holding)
        migrations = [asyncio.create_task(migrate_when_reachable(yard.database_url)) for _ in range(2)]
        await until(lambda: f"process {holder.get_server_pid()} " in caplog.text, 10)
        await yard.wait(await shop.echo.enqueue(), "waiting")
        assert not any(each.done() for each in migrations)
    assert sorted(await asyncio.gather(*migrations)) == [0, 1]


async def test_services_work_on_while_an_index_is_built_and_a_run_that_broke_off_can_be_repeated(
    yard, monkeypatch, tmp_path
):
    (tmp_path / "next.sql").write_text(
        "ALTER TABLE jobyard.jobs ADD IF NOT EXISTS spare int;\n"
        "DROP INDEX CONCURRENTLY IF EXISTS jobyard.spare;\n"
        f"CREATE INDEX CONCURRENTLY spare ON jobyard.live_jobs (spare);\n{SERVICES_STOP}"
    )
    monkeypatch.setattr("jobyard_server.schema.migrate.MIGRATIONS", [*MIGRATIONS, tmp_path / "next.sql"])
    report = await yard.connect()
    async with report.transaction(isolation="repeatable_read"):
        await report.execute("SELECT")
        first = asyncio.create_task(migrate_when_reachable(yard.database_url))
        building = """SELECT pid FROM pg_stat_progress_create_index
            WHERE datname = current_database() AND phase = 'waiting for old snapshots'"""
        builder = await until(lambda: yard.sql(building))
        later = [asyncio.create_task(migrate_when_reachable(yard.database_url)) for _ in range(2)]
        await yard.wait(await shop.echo.enqueue(), "waiting")
        await yard.sql("SELECT pg_cancel_backend($1)", builder)
        with pytest.raises(JobyardError, match="keeps its version"):
            await first
    assert sorted(await asyncio.gather(*later)) == [0, 1]
    assert await yard.sql("SELECT indisvalid FROM pg_index WHERE indexrelid = 'jobyard.spare'::regclass")
