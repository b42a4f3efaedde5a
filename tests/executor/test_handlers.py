import asyncio
import signal
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import pytest

from jobyard import JobFailed
from tests.support import shop
from tests.support.processes import is_alive
from tests.support.waiting import until

BOTH_KINDS = pytest.mark.parametrize("plain", [False, True], ids=["coroutine", "plain"])


async def test_values_arrive_as_sent(yard):
    await yard.executor()
    value = {"nul": "a\0b", "text": "grüße 🎉 \\u0000", "big": 2**63 + 1, "huge": -(10**40), "float": 0.1}
    assert await (await shop.echo.enqueue(value)).result(30) == value
    assert await (await shop.echo_plain.enqueue(value)).result(30) == value
    lines = [shop.Line(Decimal("0.10"), datetime(2030, 1, 1, tzinfo=UTC))]
    order = shop.Order(uuid4(), datetime.now(UTC), shop.Colour.RED, b"\0\xff", lines)
    assert await (await shop.copy_order.enqueue(order)).result(30) == order


async def test_the_context_describes_the_job(yard):
    executor = await yard.executor()
    job = await shop.describe.options(tenant="acme", attempts=3).enqueue()
    assert await job.result(30) == {
        "job_id": job.id,
        "type": "describe",
        "attempt": 1,
        "attempts": 3,
        "tenant": "acme",
        "slots": 1,
        "state": {"opened_in": executor.popen.pid},
    }


@BOTH_KINDS
async def test_whatever_a_handler_does_fails_only_its_own_attempts(yard, plain):
    executor = await yard.executor()
    neighbour = await shop.hold.enqueue("neighbour")
    job_type = shop.misbehave_plain if plain else shop.misbehave
    expected = {
        "error": (2, "ValueError: out of stock"),
        "odd_text": (2, r"ValueError: nul \x00 lone \ud800 grüße"),
        "long": (2, "characters cut"),
        "exit": (2, "SystemExit: 3"),
        "interrupt": (2, "KeyboardInterrupt"),
        "cancelled": (2, "CancelledError"),
        "fail": (1, "card declined"),
        "nan": (1, "the result[0]: JSON cannot carry NaN"),
        "huge": (1, "past the limit of 256 KiB"),
        "surrogate": (1, "lone surrogate"),
        "raw": (1, "the result: JSON is malformed"),
        "object": (1, "JSON has no `object`"),
    } | ({"die": (2, "exited with code 7"), "kill": (2, "was killed")} if plain else {})
    jobs = {how: await job_type.enqueue(how) for how in expected}
    for how, (attempts, error) in expected.items():
        job = await yard.wait(jobs[how], "failed")
        assert (job["attempt"], len(job["history"])) == (attempts, attempts), how
        assert error in job["error"], how
    assert "in _misbehave" in (await yard.job(jobs["error"]))["history"][0]["traceback"]
    yard.release("neighbour")
    assert await neighbour.result(30) == "neighbour"
    assert yard.marks("neighbour") == [str(executor.popen.pid)]


async def test_an_exit_in_a_task_that_a_handler_started_leaves_the_executor_running(yard):
    await yard.executor()
    for how in ("exit", "interrupt"):
        await yard.wait(await shop.misbehave.enqueue(how, in_a_task=True), "failed")
    assert await (await shop.add.enqueue(1)).result(30) == 2


async def test_a_handler_may_terminate_its_forks_and_close_its_output_but_not_freeze_the_executor(yard):
    await yard.executor()
    plain = await shop.hold_plain.enqueue("neighbour")
    await yard.marked("neighbour")
    assert await (await shop.misbehave.enqueue("fork")).result(30) == -signal.SIGTERM
    with pytest.raises(JobFailed, match=r"Deadlock: .* use `await job.result\(\)`"):
        await (await shop.misbehave.enqueue("result_sync")).result(30)
    yard.release("neighbour")
    await plain.result(30)
    assert not yard.marks("neighbour-stopping")
    assert await (await shop.misbehave_plain.enqueue("fork")).result(30) == -signal.SIGTERM
    await yard.wait(await shop.misbehave_plain.enqueue("close_stdout"), "completed", attempt=1)


async def test_skip_ends_the_job_and_snooze_costs_no_attempt(yard):
    await yard.executor()
    with pytest.raises(JobFailed, match=r"skipped \(not_open\): already shipped"):
        await (await shop.misbehave.enqueue("skip")).result(30)
    job = await shop.doze.enqueue(times=3)
    assert await job.result(30) == 1
    assert [past["outcome"] for past in (await yard.job(job))["history"]] == ["snoozed"] * 3 + ["completed"]


async def test_a_timeout_cancels_a_coroutine_and_retries_it(yard):
    await yard.executor()
    job = await yard.wait(await shop.hold.options(timeout="100ms", attempts=2).enqueue("slow"), "timed_out")
    assert (job["reason"], len(yard.marks("slow"))) == ("timeout", 2)
    assert "in hold" in job["history"][0]["traceback"]


async def test_a_timeout_kills_a_plain_handler_with_its_children(yard):
    await yard.executor()
    await yard.wait(
        await shop.hold_plain.options(timeout="4s", attempts=1).enqueue("slow", True), "timed_out"
    )
    assert not is_alive(yard.marks("slow")[0])
    await until(lambda: not is_alive(yard.marks("slow-child")[0]))


async def test_a_slot_is_free_only_once_its_handler_has_stopped(yard):
    await yard.executor("--slots", 1)
    stubborn = await shop.hold.enqueue("stubborn", stubborn=True)
    await yard.marked("stubborn")
    following = await shop.echo.enqueue()
    assert (await yard.ok("POST", f"/jobs/{stubborn.id}/cancel"))["state"] == "running"
    await yard.marked("stubborn-resisted")
    yard.release("stubborn")
    first, second = await yard.wait(stubborn, "canceled"), await yard.wait(following, "completed")
    assert datetime.fromisoformat(second["started_at"]) >= datetime.fromisoformat(first["finished_at"])


@BOTH_KINDS
async def test_progress_shows_while_a_job_runs_and_cancel_stops_it(yard, plain):
    await yard.executor()
    job = await (shop.hold_plain if plain else shop.hold).enqueue("long")
    await yard.wait(job, "running", progress={"fraction": 0.5, "message": "holding"})
    await job.cancel("wrong customer")
    cancel = (await yard.wait(job, "canceled"))["cancel"]
    assert (cancel["by"], cancel["note"]) == ("shop", "wrong customer")
    assert cancel["run_seconds"] > 0
    assert is_alive(yard.marks("long")[0]) is not plain


@BOTH_KINDS
async def test_logging_records_are_the_jobs_log_and_not_the_services(yard, plain):
    executor = await yard.executor()
    job = await (shop.chatter_plain if plain else shop.chatter).enqueue(lines=2)
    await job.result(30)
    lines = (await yard.get(f"/jobs/{job.id}/log"))["items"]
    assert [line["message"] for line in lines] == ["0 ", "1 ", r"nul \x00 lone \ud800 grüße"]
    assert [line["level"] for line in lines] == ["INFO", "INFO", "WARNING"]
    assert "grüße" not in executor.output


async def test_a_log_is_cut_at_its_limit_with_a_note(yard):
    await yard.executor()
    job = await shop.chatter.enqueue(lines=3_000, size=1_000)
    await job.result(30)
    lines, page = [], {"next": ""}
    while page["next"] is not None:
        page = await yard.get(f"/jobs/{job.id}/log", cursor=page["next"], limit=400)
        lines += [line["message"] for line in page["items"]]
    assert "cut here" in lines.pop()
    assert [int(line.split()[0]) for line in lines] == list(range(len(lines)))
    assert 1_000_000 < sum(map(len, lines)) <= 2**20


@BOTH_KINDS
async def test_a_job_enqueued_in_a_handler_inherits_its_origin(yard, plain):
    await yard.executor()
    traceparent = f"00-{'a' * 32}-{'b' * 16}-01"
    origin = {"tenant": "acme", "owner": "crm", "traceparent": traceparent}
    parent = await yard.ok(
        "POST", "/jobs", {"app": "shop", "type": "spawn_plain" if plain else "spawn", **origin}
    )
    child = await yard.job((await yard.wait(parent["id"], "completed"))["result"])
    assert [child[name] for name in ("parent", "tenant", "owner", "started_by")] == [
        parent["id"],
        "acme",
        "crm",
        "admin",
    ]
    assert await yard.sql("SELECT traceparent FROM jobyard.jobs WHERE id = $1", child["id"]) == traceparent


async def test_children_are_reused_and_set_up_once_and_middleware_runs_in_them(yard):
    executor = await yard.executor()
    pids = [await (await shop.where.enqueue()).result(30) for _ in range(3)]
    assert len(set(pids)) == 1
    assert yard.marks("process_start") == [str(executor.popen.pid), str(pids[0])]
    job = await yard.wait(await shop.misbehave_plain.enqueue("fail"), "failed")
    assert yard.marks("middleware") == [f"{job['id']} {pids[0]} Fail"]


async def test_many_large_jobs_pass_though_no_message_could_hold_them(yard):
    values = [f"{number}{'x' * 250_000}" for number in range(12)]
    jobs = [await shop.echo.enqueue(value) for value in values]
    await yard.executor("--slots", 12)
    assert await asyncio.gather(*(job.result(30) for job in jobs)) == values


async def test_arguments_that_do_not_fit_fail_the_job_at_once(yard):
    await yard.executor()
    job = await yard.wait(
        await yard.sql("""SELECT jobyard.enqueue('shop', 'add', '{"a": "one"}')"""), "failed"
    )
    assert (job["reason"], job["attempt"]) == ("arguments", 1)
    assert job["error"] == "the arguments of add: a: Expected `int`, got `str`"


async def test_a_server_takes_only_the_types_that_it_is_told_to(yard):
    other = await shop.echo.enqueue()
    await yard.executor("--types", "add,count")
    await (await shop.add.enqueue(1)).result(30)
    await yard.wait(other, "waiting", reason="no_server")


async def test_a_plain_handlers_timeout_is_exact_while_a_coroutine_blocks_the_loop(yard):
    await yard.executor()
    # Two children are made ready, so that neither timeout runs while the other's process starts.
    warm = [await shop.hold_plain.enqueue("warm") for _ in range(2)]
    await yard.marked("warm", 2)
    yard.release("warm")
    await asyncio.gather(*(job.result(30) for job in warm))
    await shop.sleep_in_loop.enqueue(after="slow")
    timed = shop.hold_plain.options(timeout="5s", attempts=1)
    quick, slow = await timed.enqueue("quick"), await timed.enqueue("slow")
    await yard.marked("sleep_in_loop")
    yard.release("quick")
    await until(lambda: not is_alive(yard.marks("slow")[0]))
    yard.release("sleep_in_loop")
    await yard.wait(quick, "completed")
    assert "in hold_plain" in (await yard.wait(slow, "timed_out"))["history"][0]["traceback"]


async def test_a_coroutines_thread_keeps_its_slot_and_its_arguments_stay_out_of_the_services_log(yard):
    executor = await yard.executor()
    job = await shop.use_threads.options(timeout="100ms").enqueue("SECRET")
    await yard.marked("middleware")
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.log_lines WHERE message = 'paying SECRET'"))
    assert (await yard.job(job))["state"] == "running"
    yard.release("thread")
    await yard.wait(job, "timed_out")
    assert yard.marks("thread")
    assert "SECRET" not in executor.output
