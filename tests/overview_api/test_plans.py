"""The work of a read must grow with what it returns, whatever PostgreSQL believes of the tables."""

from datetime import UTC, datetime, timedelta

from jobyard.messages.api import JobQuery
from jobyard_server.database.statements import Statement
from jobyard_server.filters import Where
from jobyard_server.reading import job_search, job_views
from tests.benchmarks.history import add_history


async def test_a_read_of_all_jobs_works_out_only_the_columns_that_it_asks_for(bare_yard):
    read = "SELECT id FROM jobyard.all_jobs ORDER BY id DESC LIMIT 1"
    assert "SubPlan" not in await bare_yard.sql(f"EXPLAIN (FORMAT json) {read}")


async def test_a_list_of_ids_is_not_parsed_again_for_each_row(bare_yard):
    scan = Statement("EXPLAIN SELECT FROM generate_series(1, 9) id WHERE id = ANY ($ids::bigint[])")
    _, (condition,) = await scan.rows(await bare_yard.connect(), ids=[2, 3])
    assert condition.strip() == "Filter: (id = ANY ('{2,3}'::bigint[]))"


async def test_one_jobs_many_dependencies_are_not_read_for_every_other_job(bare_yard):
    connection = await bare_yard.connect()
    await add_history(connection, "shop", 2_000)
    *parents, last = await connection.fetchval("SELECT array_agg(id ORDER BY id) FROM jobyard.jobs")
    await connection.execute(
        "INSERT INTO jobyard.dependencies SELECT $1, unnest($2::bigint[]), 'open', false", last, parents
    )
    await connection.execute("ANALYZE")
    pages_read = """
        SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relname LIKE 'dependencies%'
    """
    async with connection.transaction():
        before = await connection.fetchval(pages_read)
        rows = await job_views.sql.summaries.rows(connection, ids=[*parents[:100], last])
        assert [row["depends_on"] for row in rows] == [[]] * 100 + [parents]
        assert await connection.fetchval(pages_read) - before < 6 * len(rows)


async def test_the_jobs_that_ended_within_a_span_are_found_without_a_scan(bare_yard, monkeypatch):
    monkeypatch.setattr(job_search, "_RECENT_JOBS", 10)
    connection, now = await bare_yard.connect(), datetime.now(UTC)
    await add_history(connection, "shop", 2_000)
    await connection.execute(
        """
        INSERT INTO jobyard.apps (name) VALUES ('shop');
        INSERT INTO jobyard.definitions (app, kind, name, revision, defaults)
        SELECT DISTINCT app, 'type', type, 0, '{}'::jsonb FROM jobyard.finished_jobs;
        ANALYZE
        """
    )
    scans = "SELECT pg_stat_get_xact_numscans('jobyard.finished_jobs'::regclass)"
    for hours in (1, 12):
        query = JobQuery(after=now - timedelta(hours=2 + hours), before=now - timedelta(hours=2))
        where = Where().matching(query)
        ended = "SELECT count(*) FROM jobyard.jobs WHERE finished_at >= $1 AND finished_at < $2"
        jobs = await connection.fetchval(ended, query.after, query.before)
        async with connection.transaction():
            before = await connection.fetchval(scans)
            for most in (None, 2_000):
                assert (await job_search.count(connection, where, query, most)).jobs == jobs > 0
            assert await connection.fetchval(scans) == before
            assert len(await job_search.newest(connection, where, query, 50)) == 50
            assert await connection.fetchval(scans) == before
