import asyncio
import json

import pytest

from jobyard import App
from jobyard_overview.routes import enqueue
from tests.support import shop
from tests.support.waiting import until

ECHO = {"app": "shop", "type": "echo"}
ORDER = {
    "id": "0b0e2f0e-6d55-4f0c-9a55-1f1f1f1f1f1f",
    "at": "2030-01-31T09:00:00Z",
    "colour": "red",
    "scan": "AP8=",
    "lines": [{"price": 0.1}, {"price": "0.10", "shipped": "2030-01-31T09:00:00"}],
}


def order(**changes):
    return {"app": "shop", "type": "copy_order", "args": {"order": ORDER | changes}}


async def test_a_job_comes_back_as_it_was_sent_by_id_and_by_uuid(yard):
    given = {
        "args": {"value": [2**63 + 1, "a\0b"]},
        "tenant": "<b>'; --",
        "owner": "crm",
        "description": "Invoice 7",
        "labels": {"batch": "7"},
        "content": {"name": "Q3", "link": "https://example.com/q3"},
    }
    status, job = await yard.call("POST", "/jobs", ECHO | given | {"delay": "1h"})
    assert (status, job["state"], job["started_by"]) == (201, "waiting", "admin")
    assert given.items() <= job.items()
    assert await yard.job(job["id"]) == await yard.job(job["uuid"]) == job
    assert (await yard.call("GET", f"/jobs/{'0' * 8}{job['uuid'][8:]}"))[0] == 404


async def test_a_twin_or_a_repeat_answers_200_with_the_existing_job(yard):
    for body, headers in ((ECHO | {"unique": "u"}, {}), (ECHO, {"Idempotency-Key": "k"})):
        first, again = [await yard.call("POST", "/jobs", body, headers=headers) for _ in range(2)]
        assert (first[0], again[0], again[1]["id"]) == (201, 200, first[1]["id"])


async def test_a_repeat_gets_its_job_after_a_deploy_has_changed_the_arguments(yard):
    old, new = App("billing", version="1"), App("billing", version="2")
    old.job(name="pay")(shop.echo.handler)
    new.job(name="pay")(shop.add.handler)
    await yard.register(old)
    someone_else = (await yard.ok("POST", "/tokens", {"name": "else", "role": "admin"}))["token"]
    admitted, in_inbox, unsent = ({"app": "billing", "type": "pay", "idempotency_key": key} for key in "abc")
    ids = [(await yard.ok("POST", "/jobs", admitted, headers={"Request-Key": "r"}))["id"]]
    await yard.scheduler.stop()
    ids.append((await yard.ok("POST", "/jobs/batch", {"jobs": [in_inbox, ECHO]}))["ids"][0])
    await yard.register(new)
    for job, job_id in zip((admitted, in_inbox), ids, strict=True):
        status, repeat = await yard.call("POST", "/jobs", job)
        assert (status, repeat.get("id")) == (200, job_id)
        assert (await yard.call("POST", "/jobs", job, token=someone_else))[0] == 422
    assert (await yard.call("POST", "/jobs", admitted, headers={"Request-Key": "r"}))[0] == 201
    batch = await yard.ok("POST", "/jobs/batch", {"jobs": [admitted, in_inbox]})
    assert batch == {"ids": ids, "existing": [0, 1]}
    assert (await yard.call("POST", "/jobs/batch", {"jobs": [admitted, unsent]}))[0] == 422
    assert (await yard.call("POST", "/jobs", admitted | {"app": "\0"}))[0] == 422


async def test_bad_input_gets_a_problem_that_names_the_cause_and_stores_nothing(yard):
    with_args = lambda args: b'{"app": "shop", "type": "echo", "args": {"value": %b}}' % args  # noqa: E731
    for body, status, message in [
        (b'{"app": ', 400, "the JSON is broken"),
        (with_args(b"NaN"), 400, "the JSON is broken"),
        (with_args(b'"\\ud800 text"'), 400, "the JSON is broken"),
        (with_args(b'"\xff"'), 422, "not UTF-8"),
        (with_args(b"1e999"), 422, "out of range"),
        (with_args(b"[" * 64 + b"]" * 64), 413, "limit of 64"),
        (with_args(b"[" * 10**6), 413, "limit of 64"),
        (with_args(b'"%b"' % (b"x" * 2**18)), 413, "limit of 256 KiB"),
        (with_args(b'"%b"' % (b"x" * 2**23)), 413, "limit of 8 MiB"),
        ([], 422, "give an object"),
        (ECHO | {"app": "shpo"}, 422, 'the nearest is "shop"'),
        (ECHO | {"type": "ecko"}, 422, 'the nearest is "echo"'),
        (ECHO | {"dealy": "1h"}, 422, 'the nearest is "delay"'),
        (ECHO | {"run_at": "2030-01-01T00:00:00"}, 422, "needs a zone"),
        (ECHO | {"args": [1]}, 422, "args: give an object"),
        (ECHO | {"args": {"valeu": 1}}, 422, 'unknown argument "valeu": the nearest is "value"'),
        (ECHO | {"type": "add"}, 422, 'the argument "a" is required'),
        (ECHO | {"type": "add", "args": {"a": 1.0}}, 422, "a: give an integer, not 1.0"),
        (order(at="soon"), 422, "order.at: Invalid RFC3339"),
        (order(id="7"), 422, "order.id: Invalid UUID"),
        (order(scan="*"), 422, "order.scan: Invalid base64"),
        (order(lines=[{"price": "1", "shiped": None}]), 422, 'the nearest is "shipped"'),
        (order(colour="blue"), 422, "order.colour"),
        (order(lines=[{"price": "1", "shipped": "soon"}]), 422, "order.lines.0.shipped"),
    ]:
        got, problem = await yard.call("POST", "/jobs", body)
        assert (got, problem["status"], message in problem["detail"]) == (status, status, True), problem
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs") == 0
    await yard.ok("POST", "/jobs", order())


@pytest.mark.parametrize("size", [10, 2_000], ids=["one message", "the inbox"])
async def test_a_batch_is_all_or_nothing_and_safe_to_repeat(yard, size):
    jobs = [ECHO | {"args": {"value": f"{number}\0{'x' * size}"}} for number in range(1_000)]
    status, problem = await yard.call("POST", "/jobs/batch", {"jobs": [*jobs, ECHO | {"type": "ecko"}]})
    assert (status, problem["detail"].startswith("jobs[1000]: unknown type")) == (422, True)
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs") == 0
    sends = [
        yard.ok("POST", "/jobs/batch", {"jobs": jobs}, headers={"Idempotency-Key": "k"}) for _ in range(3)
    ]
    answers = await asyncio.gather(*sends)
    assert answers == [answers[0]] * 3
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs") == 1_000
    last = await yard.job(answers[0]["ids"][-1])
    assert (last["args"], last["started_by"]) == (jobs[-1]["args"], "admin")


@pytest.mark.parametrize("size", [10, 200_000], ids=["one message", "the inbox"])
async def test_a_batchs_key_stores_nothing_more_whatever_arguments_its_repeat_has(yard, size):
    def send(job, count):
        return yard.call("POST", "/jobs/batch", {"jobs": [job] * count}, headers={"Idempotency-Key": "k"})

    first = await send(ECHO | {"args": {"value": "x" * size}}, 5)
    for job in (ECHO, ECHO | {"args": {"value": "x" * 200_000}}):
        assert await send(job, 5) == first
        for count in (4, 6):
            status, problem = await send(job, count)
            assert (status, "Idempotency-Key" in problem["detail"]) == (422, True)
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs") == 5


@pytest.mark.parametrize("first", ["one message", "the inbox"])
async def test_of_different_batches_sent_at_once_with_one_key_only_one_is_stored(yard, first):
    batches = {
        "one message": [ECHO] * 5,
        "the inbox": [ECHO | {"args": {"value": "x" * 200_000}}] * 5,
        "another type too": [ECHO] * 4 + [ECHO | {"type": "add", "args": {"a": 1}}],
    }

    def send(jobs):
        sending = yard.call("POST", "/jobs/batch", {"jobs": jobs}, headers={"Idempotency-Key": "k"})
        return asyncio.create_task(sending)

    if first == "one message":
        await yard.scheduler.stop()
        sent = [send(batches.pop(first))]
        await until(lambda: yard.sql("SELECT count(*) FROM jobyard.receipts WHERE caller = 'http:admin'"))
        sent += map(send, batches.values())
        await asyncio.wait(sent[1:])
        await yard.start_scheduler()
    else:
        # This holds the first between its receipt and its commit.
        outsider = await yard.connect()
        await outsider.execute("""
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
            CREATE TRIGGER hold AFTER INSERT ON jobyard.receipts FOR EACH ROW EXECUTE FUNCTION hold();
            SELECT pg_advisory_lock(7)
        """)
        sent = [send(batches.pop(first))]
        await until(lambda: yard.sql("SELECT count(*) FROM pg_locks WHERE objid = 7 AND NOT granted"))
        sent += map(send, batches.values())
        waiting = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'"
        await until(lambda: yard.sql(f"SELECT count(*) = 2 {waiting}"))
        await outsider.close()
    assert [status for status, _ in await asyncio.gather(*sent)] == [201, 409, 422]
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs") == 5


async def test_a_batch_says_which_unique_jobs_existed(yard):
    answer = await yard.ok(
        "POST", "/jobs/batch", {"jobs": [ECHO | {"unique": "u"}, ECHO, ECHO | {"unique": "u"}]}
    )
    assert (answer["existing"], answer["ids"][2]) == ([2], answer["ids"][0])


async def test_a_batch_holds_ten_thousand_jobs_and_no_more(yard):
    body = json.dumps({"jobs": [ECHO] * 10_001}).encode()
    status, problem = await yard.call("POST", "/jobs/batch", body)
    assert (status, "10000" in problem["detail"]) == (413, True)
    assert len(set((await yard.ok("POST", "/jobs/batch", {"jobs": [ECHO] * 10_000}))["ids"])) == 10_000


async def test_other_work_goes_on_while_a_costly_batch_is_checked(yard, monkeypatch):
    order, check_arguments = [], enqueue.check_arguments

    def check(*given):
        order.append("check")
        asyncio.get_running_loop().call_soon(order.append, "other")
        check_arguments(*given)

    monkeypatch.setattr(enqueue, "check_arguments", check)
    monkeypatch.setattr(enqueue, "_LONGEST_BUSY_SECONDS", -1)
    await yard.ok("POST", "/jobs/batch", {"jobs": [ECHO] * 2})
    assert order == ["check", "other"] * 2
