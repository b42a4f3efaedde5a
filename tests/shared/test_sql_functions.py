import asyncio
import json
import secrets
from datetime import timedelta

import asyncpg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobyard import Forbidden, Invalid
from jobyard.durations import Duration
from jobyard.messages.codec import convert, decode
from jobyard.messages.jobs import JobOptions, NewJob
from tests.shared.test_durations import SPELLINGS
from tests.support import shop
from tests.support.waiting import until

ENQUEUE = "SELECT jobyard.enqueue(app => $1, type => $2, args => $3, options => $4)"


def enqueue(connection, args="{}", **options):
    return connection.fetchval(ENQUEUE, "shop", "echo", args, json.dumps(options))


async def test_a_job_exists_only_if_its_transaction_commits_and_holds_up_nobody_meanwhile(yard):
    slow, undone = await yard.connect(), await yard.connect()
    for connection in (slow, undone):
        await connection.execute("BEGIN")
    early, never = await enqueue(slow, unique="a", idempotency_key="k"), await enqueue(undone)
    later = await enqueue(await yard.connect())
    server = await yard.puppet()
    assert (await server.take()).job_id == later
    await undone.execute("ROLLBACK")
    await slow.execute("COMMIT")
    assert (await server.take()).job_id == early
    assert (await yard.call("GET", f"/jobs/{never}"))[0] == 404
    assert await yard.event_names(never) == []


async def test_a_job_shows_before_any_scheduler_has_admitted_it(yard):
    await yard.scheduler.stop()
    job_id = await enqueue(await yard.connect(), '{"value": 1}', delay="1h", priority="high", tenant="acme")
    before = await yard.wait(
        job_id, "waiting", reason="scheduled", priority=25, tenant="acme", args={"value": 1}
    )
    await yard.start_scheduler()
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.jobs"))
    assert await yard.job(before["uuid"]) == before | {"attempts": 10}


@pytest.mark.parametrize("option", ["unique", "idempotency_key"])
@pytest.mark.parametrize("first_completes", [False, True])
async def test_twins_from_transactions_that_could_not_see_each_other_run_once(yard, option, first_completes):
    connections = [await yard.connect(), await yard.connect()]
    ids = []
    for connection in connections:
        await connection.execute("BEGIN")
        ids.append(await enqueue(connection, **{option: "report"}))
        assert await enqueue(connection, **{option: "report"}) == ids[-1]
    await connections[0].execute("COMMIT")
    server = await yard.puppet()
    lease = await server.take()
    if first_completes:
        await server.finish(lease)
    await connections[1].execute("COMMIT")
    twin = await yard.wait(ids[1], "skipped", reason="duplicate", duplicate_of=ids[0])
    assert f"job {ids[0]}" in twin["detail"]


async def test_a_duplicate_is_retried_only_when_asked_for_and_keeps_its_dependencies(yard):
    approval, connection = await shop.echo.options(delay="1d").enqueue(), await yard.connect()
    async with connection.transaction():
        duplicate = await enqueue(connection, idempotency_key="pay", depends_on=[approval.id])
        await enqueue(await yard.connect(), idempotency_key="pay")
        await (await yard.puppet()).run()
    await yard.wait(duplicate, "skipped", reason="duplicate")
    for wanted, count in (({"state": "skipped"}, 0), ({"reason": "duplicate"}, 1)):
        assert await yard.ok("POST", "/jobs/bulk", {"action": "retry", "filter": wanted}) == {"count": count}
    assert await yard.facts([duplicate], "state", "reason") == [("waiting", "dependency")]


async def test_a_twin_that_is_about_to_be_skipped_does_not_stand_in(yard):
    connection, server = await yard.connect(), await yard.puppet()
    async with connection.transaction():
        doomed = await enqueue(connection, unique="report")
        await shop.echo.options(unique="report").enqueue()
        await server.run()
        fresh = await enqueue(connection, unique="report")
    assert (await server.take()).job_id == fresh != doomed


async def test_a_twin_that_has_ended_since_the_callers_snapshot_does_not_stand_in(yard):
    twin, connection = await shop.echo.options(unique="report").enqueue(), await yard.connect()
    async with connection.transaction(isolation="repeatable_read"):
        await connection.execute("SELECT")
        await (server := await yard.puppet()).run()
        job_id = await enqueue(connection, unique="report")
    assert (await server.run()).job_id == job_id != twin.id


async def test_a_key_that_was_answered_with_a_twin_keeps_that_answer(yard):
    twin = await shop.echo.options(unique="report").enqueue()
    connection = await yard.connect()
    assert await enqueue(connection, unique="report", idempotency_key="k") == twin.id
    await twin.cancel()
    assert await enqueue(connection, unique="report", idempotency_key="k") == twin.id
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs") == 1


async def test_a_batch_keeps_every_value_and_is_all_or_nothing(yard):
    values = ["nul \0", "\\u0000 \\u005cu \\", "🎉", 2**70, {"\0": [None]}]
    jobs = [{"app": "shop", "type": "echo", "args": {"value": value}, "tenant": "ü"} for value in values]
    ids = await yard.sql("SELECT jobyard.enqueue_many($1)", json.dumps(jobs))
    leases = await until(lambda: claim_all(yard))
    assert [(lease.job_id, json.loads(bytes(lease.args))["value"], lease.tenant) for lease in leases] == [
        (job_id, value, "ü") for job_id, value in zip(ids, values, strict=True)
    ]
    with pytest.raises(asyncpg.DataError, match=r'jobs\[5\]: unknown option "dealy": the nearest is "delay"'):
        await yard.sql("SELECT jobyard.enqueue_many($1)", json.dumps([*jobs, jobs[0] | {"dealy": "1h"}]))
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs") == 5


async def claim_all(yard):
    return await (await yard.puppet()).claim()


async def test_more_entries_than_one_turn_takes_are_all_admitted_before_a_later_twin(yard):
    await yard.scheduler.stop()
    jobs = [{"app": "shop", "type": "echo"}] * 9_999 + [{"app": "shop", "type": "echo", "unique": "last"}]
    ids = await yard.sql("SELECT jobyard.enqueue_many($1)", json.dumps(jobs))
    twin = asyncio.create_task(shop.echo.options(unique="last").enqueue())
    await yard.start_scheduler()
    assert (await twin).id == ids[-1]
    assert await yard.sql("SELECT count(*) FROM jobyard.live_jobs") == 10_000


@pytest.mark.parametrize("cast", ["", "::json", "::jsonb", "::text"])
async def test_json_may_be_of_any_type(yard, cast):
    job_id = await yard.sql(f"""SELECT jobyard.enqueue('shop', 'echo', '{{"value": 7}}'{cast})""")
    assert (await yard.job(job_id))["args"] == {"value": 7}


async def test_bad_input_is_refused_with_its_cause(yard):
    nested = lambda depth: '{"value": %s}' % ("[" * (depth - 1) + "]" * (depth - 1))  # noqa: E731
    for app, type, args, message in [
        ("shpo", "echo", "{}", 'unknown app "shpo": the nearest is "shop"'),
        ("shop", "ecko", "{}", 'unknown type "ecko": the nearest is "echo"'),
        ("shop", None, "{}", "needs an app and a type"),
        ("shop", "echo", "{", "invalid input syntax for type json"),
        ("shop", "echo", "[]", "args: give an object"),
        ("shop", "echo", '{"value": "\\ud800"}', "lone surrogate"),
        ("shop", "echo", nested(65), "limit of 64"),
        ("shop", "echo", nested(2_000)[:-1] + ', "value": 1}', "limit of 64"),
        ("shop", "echo", json.dumps({"value": "x" * 2**18}), "limit of 256 KiB"),
    ]:
        with pytest.raises(asyncpg.PostgresError, match=message):
            await yard.sql(ENQUEUE, app, type, args, "{}")
    with pytest.raises(asyncpg.PostgresError, match="limit of 10000 jobs"):
        await yard.sql("SELECT jobyard.enqueue_many($1)", json.dumps([{}] * 10_001))
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs") == 0
    for args in (nested(64), '{"value": "\\\\ud800 \\ud83c\\udf89"}', json.dumps({"value": '"[\\' * 100})):
        await yard.sql(ENQUEUE, "shop", "echo", args, "{}")


async def test_a_caller_needs_only_the_right_to_execute_and_is_recorded_by_its_role(yard):
    role, connection = f"web_{secrets.token_hex(3)}", await yard.connect()
    await connection.execute(f"CREATE ROLE {role}; SET ROLE {role}")
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await enqueue(connection)
    with pytest.raises(Forbidden, match="GRANT EXECUTE"):
        await shop.echo.options(conn=connection).enqueue()
    await yard.sql(f"GRANT EXECUTE ON FUNCTION jobyard.enqueue, jobyard.enqueue_many TO {role}")
    for job in (await enqueue(connection), await shop.echo.options(conn=connection).enqueue()):
        assert (await yard.job(job))["started_by"] == role
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await connection.fetch("SELECT * FROM jobyard.all_jobs")


TEXT = st.text(st.sampled_from("aü\0\\'\"🎉"), max_size=3) | st.sampled_from(
    ["x" * n for n in (256, 257, 2000, 2001)]
)
TIMES = st.sampled_from(
    [
        "2030-01-31T09:00:00Z",
        "2030-01-31 09:00:00.5+01:00",
        "2030-01-31T09:00:00",
        "2030-02-30T09:00:00Z",
        "8999-12-31T23:00:00-05:00",
        "now",
    ]
)
NUMBERS = st.sampled_from([0, 1, 100, 101, -1, 1.0, 1.5, 10**6, 10**6 + 1, 10**30, True, None])
OBJECTS = st.dictionaries(st.sampled_from(["name", "link", "other", ""]), TEXT | NUMBERS, max_size=2)
WORDS = st.sampled_from(["high", "HIGH", "7", f"00-{'a' * 32}-{'b' * 16}-01", [], [1]])
OPTIONS = st.dictionaries(
    st.sampled_from(sorted({*JobOptions.__struct_fields__} - {"queue", "key", "depends_on"})),
    TEXT | TIMES | NUMBERS | OBJECTS | WORDS | SPELLINGS,
    max_size=2,
)


async def test_sql_and_python_accept_the_same_options_and_read_them_alike(yard):
    connection, loop = await yard.connect(), asyncio.get_running_loop()

    def ask(query, *values):
        try:
            return asyncio.run_coroutine_threadsafe(connection.fetchval(query, *values), loop).result()
        except asyncpg.DataError:
            return None

    @settings(max_examples=1500)
    @given(OPTIONS)
    def options_agree(options):
        checked = ask("SELECT (jobyard.checked_entry('shop', 'echo', '{}', $1)).options", json.dumps(options))
        try:
            expected = decode(json.dumps(options | {"app": "shop", "type": "echo"}), NewJob)
        except Invalid:
            assert checked is None
        else:
            read = convert(json.loads(checked) | {"app": "shop", "type": "echo"}, NewJob)
            if expected.delay is not None:
                read.run_at, read.delay = None, expected.delay
            assert read == expected

    @settings(max_examples=500)
    @given(SPELLINGS)
    def durations_agree(text):
        span = ask("SELECT jobyard.duration('delay', $1)", json.dumps(text))
        try:
            assert abs(Duration.parse(text) - span) <= timedelta(microseconds=1)
        except Invalid:
            assert span is None

    await asyncio.to_thread(options_agree)
    await asyncio.to_thread(durations_agree)
