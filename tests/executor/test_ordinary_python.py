import asyncio
import os
import signal
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from jobyard_cli.main import jobyard
from tests.support import workshop
from tests.support.processes import ROOT, is_alive
from tests.support.waiting import until

TYPES = workshop.app.types


async def result_of(job_type, *args):
    return await (await job_type.enqueue(*args)).result(30)


async def log_of(yard, job):
    return [line["message"] for line in (await yard.get(f"/jobs/{job.id}/log"))["items"]]


async def test_a_wrapped_coroutine_runs_or_fails_and_says_why(yard):
    await workshop.start(yard, "--slots", 1)
    for name in ("passed_on", "passed_on_async", "object", "partial"):
        assert await result_of(TYPES[name]) == "ran with lifespan", name
    state = await result_of(workshop.show_state)
    assert state.startswith("process ")
    assert await result_of(TYPES["own_loop"]) == f"ran with {state}"
    for name in ("dropped", "dropped_async", "dropped_without_wraps", "kept"):
        job = await yard.wait(await TYPES[name].enqueue(), "failed")
        assert job["error"].startswith("work did not run: a wrapper called it, and never awaited it"), name
    job = await yard.wait(await TYPES["wrapped_generator"].enqueue(), "failed")
    assert "a generator, whose code did not run" in job["error"]


async def test_a_lifespan_can_enqueue_on_its_apps_first_start(yard):
    await workshop.start(yard, WORKSHOP_ENQUEUES_AT_START="1")
    await yard.wait(int(yard.marks("enqueued_at_start")[0]), "completed")


async def test_what_tasks_of_a_group_or_threads_raise_decides_the_outcome(yard):
    await workshop.start(yard)
    for kinds, state, error in [
        (["fail"], "failed", "card declined"),
        (["value", "fail", "skip"], "failed", "card declined"),
        (["skip"], "skipped", "shipped"),
        (["value"], "failed", "ValueError: no stock"),
        (["value", "key", "value"], "failed", "ValueError: no stock; KeyError: 'sku'"),
        (["skip", "value"], "failed", "Skip: shipped; ValueError: no stock"),
    ]:
        assert (await yard.wait(await workshop.raise_in_group.enqueue(kinds), state))["error"] == error
    morning = datetime.now(UTC) + timedelta(hours=9)
    job = await workshop.raise_in_group.enqueue(["brief", "snooze", "skip"], morning)
    assert datetime.fromisoformat((await yard.wait(job, "waiting", reason="scheduled"))["run_at"]) == morning
    held = await workshop.raise_in_group.enqueue(["skip"])
    assert "back-off" in (await yard.wait(held, "waiting", reason="rate_limit"))["detail"]
    for own_pool in (False, True):
        job = await yard.wait(await workshop.exhaust.enqueue(own_pool), "failed")
        assert job["error"] == "RuntimeError: a thread raised StopIteration()"


async def test_each_attempt_starts_with_the_first_folder_environment_and_umask(yard):
    await workshop.start(yard)
    os.umask(umask := os.umask(0))
    first = [str(ROOT), umask, None, os.environ["HOME"], os.environ["PATH"]]
    for job_type in (workshop.wander, workshop.wander, workshop.wander_plain, workshop.wander_plain):
        assert await result_of(job_type) == first


async def test_both_logs_survive_the_apps_logging_configuration_and_prints_are_the_jobs(yard):
    executor = await workshop.start(yard, WORKSHOP_CONFIGURES_LOGGING="1")
    printed = ["printed grüße", "second line", r"bytes \xff", "unfinished"]
    for reconfigure in (False, True, False):
        for job_type in (workshop.talk, workshop.talk_plain):
            await (job := await job_type.enqueue(reconfigure)).result(30)
            assert await log_of(yard, job) == ["note", "warning", "apart", *printed]
        job = await yard.wait(await workshop.go_wrong.enqueue("fail"), "failed")
        await until(lambda job=job: f"of job {job['id']} (go_wrong) failed" in executor.output)
    assert executor.output.count("(go_wrong) failed") == 3
    assert "runs workshop with" in executor.output
    # The app's own handler gets what the app asked for, and nothing else of a job's reaches the output.
    assert [line for line in executor.output.splitlines() if not line.startswith("{")] == ["OWN warning"] * 2


async def test_a_coroutines_subprocesses_are_killed_when_it_is_stopped_and_only_then(yard):
    await workshop.start(yard, "--slots", 8)
    await result_of(workshop.shell_out, "left")
    [left] = await yard.marked("left")
    yard.callback(os.kill, int(left), signal.SIGKILL)
    timed = await workshop.shell_out.options(timeout="1s").enqueue("shell")
    for how in ("exec", "thread", "orphaned", "awaited"):
        job = await workshop.shell_out.enqueue(how)
        [pid] = await yard.marked(how)
        await job.cancel()
        await yard.wait(job, "canceled")
        assert not is_alive(pid), how
    await yard.wait(timed, "timed_out")
    assert (is_alive(yard.marks("shell")[0]), is_alive(left)) == (False, True)


async def test_a_plain_handler_is_warned_before_it_is_killed_so_that_its_finally_runs(yard):
    executor = await workshop.start(yard, "--slots", 8, "--grace", "0")
    timed = [
        await workshop.linger.options(timeout="500ms").enqueue(),
        await TYPES["wrapped_wait"].options(timeout="500ms").enqueue(),
    ]
    jobs = {
        how: await workshop.linger.enqueue(how) for how in ("sleeps", "logs", "resists", "holds_the_lock")
    }
    for job in jobs.values():
        [pid] = await yard.marked(f"linger-{job.id}")
        await job.cancel()
        await yard.wait(job, "canceled")
        assert not is_alive(pid)
    await asyncio.gather(*(yard.wait(job, "timed_out") for job in timed))
    assert await log_of(yard, jobs["sleeps"]) == ["cleaned up"]
    last = await workshop.linger.enqueue()
    await yard.marked(f"linger-{last.id}")
    executor.signal(signal.SIGTERM)
    await yard.wait(last, "waiting")
    unwound = [*timed, jobs["sleeps"], jobs["logs"], last]
    assert sorted(map(int, yard.marks("finally"))) == [job.id for job in unwound]


async def test_a_child_is_replaced_after_so_many_jobs_or_so_much_memory_and_exits_cleanly(yard):
    await workshop.start(yard, "--max-jobs-per-child", 3, "--max-child-memory", "200MiB")
    pids = [await result_of(workshop.grow, mebibytes) for mebibytes in (0, 0, 0, 0, 200, 0)]
    assert [pids.index(pid) for pid in pids] == [0, 0, 0, 3, 3, 5]
    assert yard.marks("exits") == [str(pids[0]), str(pids[3])]


@pytest.mark.parametrize("size", ["500", "500m b", "0MiB"])
def test_a_size_needs_a_unit(size):
    result = CliRunner().invoke(jobyard, ["executor", "shop:app", "--max-child-memory", size])
    assert (result.exit_code, "--max-child-memory" in result.output) == (2, True)
