"""No migration after those of 0.1.0 may hold the services for long, or fail a user's enqueue."""

import asyncio
import json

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
DEFINE = """
    INSERT INTO jobyard.apps (name) VALUES ('shop');
    INSERT INTO jobyard.definitions (app, kind, name, revision, defaults) SELECT 'shop', *, 0, '{}'
    FROM (VALUES ('type', 'add'), ('queue', 'ledger'), ('type', 'nightly'), ('task', 'nightly')) defined;
"""
# Each function and each composite type, with all that its callers rely on.
SHAPES = """
    SELECT ARRAY(
        SELECT concat_ws(' ', proname, oid, pg_get_function_arguments(oid), pg_get_function_result(oid))
        FROM pg_proc WHERE pronamespace = 'jobyard'::regnamespace
        UNION ALL
        SELECT concat_ws(' ', relname, oid, ARRAY(
            SELECT (attname, atttypid)::text FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum))
        FROM pg_class c WHERE relnamespace = 'jobyard'::regnamespace AND relkind = 'c'
    )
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


@pytest.fixture
async def connection(bare_yard, monkeypatch):
    """To a database with the schema of 0.1.0."""
    connection = await bare_yard.connect()
    await connection.execute("DROP SCHEMA jobyard CASCADE")
    with monkeypatch.context() as patch:
        patch.setattr("jobyard_server.schema.migrate.MIGRATIONS", MIGRATIONS[:RELEASED])
        await migrate(connection)
    return connection


def later_migrations():
    """What they do while the services work on, and what they do once those have stopped."""
    parts = [file.read_text().rpartition(SERVICES_STOP) for file in MIGRATIONS[RELEASED:]]
    return ("".join(each[index] for each in parts) for index in (0, 2))


async def test_no_later_migration_rewrites_scans_or_indexes_a_large_table(connection):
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

    ahead, with_services_stopped = later_migrations()
    under_a_lock = ";".join(each for each in ahead.split(";\n") if " CONCURRENTLY " not in each)
    assert (
        await tables_gone_through(connection, lambda: connection.execute(f"{under_a_lock}; SELECT")) == set()
    )
    await connection.execute(ahead.replace(" CONCURRENTLY ", " "))
    assert await tables_gone_through(connection, lambda: connection.execute(with_services_stopped)) == set()


async def test_enqueues_that_begin_before_the_migration_commits_end_well_after_it(bare_yard, connection):
    await connection.execute(DEFINE)
    options = {"unique": "u", "idempotency_key": "k", "delay": "1h", "queue": "ledger", "key": "7"}
    batch = [
        {"app": "shop", "type": "add", "ref": "first", **options},
        {"app": "shop", "type": "add", "depends_on": ["first"]},
        {"app": "shop", "type": "nightly"},
    ]
    calls = [
        "SELECT jobyard.enqueue('shop', 'add')",
        "SELECT jobyard.enqueue('shop', 'nightly')",
        f"SELECT jobyard.enqueue('shop', 'add', '{{}}', '{json.dumps(options)}')",
        f"SELECT jobyard.enqueue_many('{json.dumps(batch)}')",
        f"SELECT jobyard.try_enqueue('{json.dumps(batch)}', NULL)",
    ]
    # One connection meets the functions for the first time, and the other has its plans for them.
    callers = [(await bare_yard.connect(), call) for call in calls * 2]
    for caller, call in callers[len(calls) :]:
        await caller.execute(f"BEGIN; {call}; ROLLBACK")
    ahead, with_services_stopped = later_migrations()
    await connection.execute(ahead.replace(" CONCURRENTLY ", " "))
    shapes = set(await connection.fetchval(SHAPES))

    await connection.execute(f"BEGIN; {with_services_stopped}")
    under_way = asyncio.gather(*(caller.execute(call) for caller, call in callers))
    blocked = "SELECT count(*) = $1 FROM pg_locks WHERE NOT granted AND pid = ANY ($2)"
    processes = [caller.get_server_pid() for caller, _ in callers]
    await until(lambda: connection.fetchval(blocked, len(callers), processes))
    await connection.execute("COMMIT")
    await under_way

    stored = await connection.fetch("SELECT type, unique_key, options FROM jobyard.inbox")
    assert sum(type == "nightly" for type, _, _ in stored) == 6
    assert sum(type == "add" and not unique for type, unique, _ in stored) == 6
    assert any(unique for _, unique, _ in stored)
    assert not any("task_id" in options for _, _, options in stored)
    # A call can also be at any other place in its function. No enqueue uses `lane_keys`.
    assert [each.split()[0] for each in shapes - set(await connection.fetchval(SHAPES))] == ["lane_keys"]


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
