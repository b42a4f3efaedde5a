import asyncio
import signal
from datetime import timedelta

import psutil
import pytest

from tests.support import shop
from tests.support.processes import is_alive
from tests.support.waiting import until


def outcomes(job):
    return [past["outcome"] for past in job["history"]]


async def test_a_killed_executor_takes_its_children_along_and_its_jobs_run_again(yard):
    await yard.shorten_lease(600)
    first = await yard.executor()
    job = await shop.hold_plain.options(attempts=1).enqueue("work", with_child=True)
    await yard.marked("work")
    first.signal(signal.SIGKILL)
    await yard.wait(job, "waiting")
    await until(lambda: not is_alive(yard.marks("work")[0]) and not is_alive(yard.marks("work-child")[0]))
    yard.release("work")
    await yard.executor()
    assert outcomes(await yard.wait(job, "completed")) == ["lost", "completed"]


async def test_what_a_failed_machine_held_is_released_or_shown_as_held_once_its_lease_ends(yard):
    await yard.override("types/hold", concurrency=1)
    await yard.override("types/hold_plain", on_lost="fail")
    executor = await yard.executor("--slots", 4)
    limited = await shop.hold.enqueue("limit")
    in_lane = await shop.count.options(queue="ledger").enqueue("lane", 600)
    unique = shop.hold_plain.options(unique="one")
    first = await unique.enqueue("unique")
    await asyncio.gather(*map(yard.marked, ("limit", "lane", "unique")))
    behind = await shop.echo.options(queue="ledger").enqueue()
    assert (await unique.enqueue("unique")).existing
    # The heartbeat process goes first, so that nothing tells of the death.
    executor.signal(signal.SIGSTOP)
    for child in psutil.Process(executor.popen.pid).children():
        child.kill()
    executor.signal(signal.SIGKILL)
    await yard.shorten_lease(1)

    await yard.wait(in_lane, "waiting", reason="unknown", blocking=True)
    await yard.wait(behind, "waiting", reason="blocked")
    await yard.wait(first, "failed", reason="lost")
    twin = await unique.enqueue("unique")
    assert await (await yard.puppet()).claim_ids() == [limited.id, twin.id]


async def test_a_server_frozen_past_its_lease_loses_its_job_and_stops_it_on_return(yard):
    await yard.shorten_lease(2)
    frozen = await yard.executor("--name", "frozen")
    job = await shop.hold.enqueue("work")
    await yard.marked("work")
    frozen.signal(signal.SIGSTOP)
    await yard.executor("--name", "other")
    await yard.wait(job, "running", server="other")
    frozen.signal(signal.SIGCONT)
    assert await yard.marked("middleware") == [f"{job.id} {frozen.popen.pid} CancelledError"]
    yard.release("work")
    assert (await yard.wait(job, "completed"))["server"] == "other"
    assert await yard.event_names(job) == ["queued", "started", "lost", "started", "completed"]


async def test_a_coroutine_that_blocks_the_loop_for_three_leases_runs_once(yard):
    await yard.shorten_lease(2)
    await asyncio.gather(yard.executor(), yard.executor())
    job = await yard.wait(await shop.block_loop.enqueue(seconds=7), "completed")
    assert (outcomes(job), len(yard.marks("block_loop"))) == (["completed"], 1)


async def test_the_heartbeat_process_is_replaced_if_it_dies(yard):
    executor = await yard.executor()
    [pulse] = psutil.Process(executor.popen.pid).children()
    pulse.kill()
    await until(lambda: [child for child in psutil.Process(executor.popen.pid).children() if child != pulse])


async def test_a_job_that_kills_its_process_fails_after_three_losses_and_its_neighbours_complete(yard):
    neighbour, killer = await shop.hold.enqueue("neighbour"), await shop.misbehave.enqueue("die")
    for _ in range(2):
        assert await yard.process("executor", "tests.support.shop:app").exit_code() == 7
    survivor = await yard.executor()
    job = await yard.wait(killer, "failed")
    assert (job["reason"], outcomes(job)) == ("lost", ["lost"] * 3)
    yard.release("neighbour")
    assert await neighbour.result(30) == "neighbour"
    assert survivor.popen.poll() is None


@pytest.mark.parametrize("job_type", [shop.hold, shop.hold_plain], ids=["coroutine", "plain"])
async def test_a_job_that_outlasts_the_lease_while_its_server_drains_runs_once(yard, job_type):
    await yard.shorten_lease(2)
    executor = await yard.executor("--grace", "1m")
    job = await job_type.enqueue("work")
    await yard.marked("work")
    executor.signal(signal.SIGTERM)
    await yard.marked("work-stopping")
    late = await shop.echo.enqueue()
    since = await yard.sql("SELECT now()")
    await until(lambda: yard.sql("SELECT seen_at > $1 FROM jobyard.servers", since + timedelta(seconds=3)))
    assert [server["state"] for server in (await yard.get("/overview"))["servers"]] == ["draining"]
    yard.release("work")
    assert await executor.exit_code() == 0
    assert outcomes(await yard.wait(job, "completed")) == ["completed"]
    assert (await yard.job(late))["state"] == "waiting"
    assert yard.marks("lifespan_ended")
    await until(lambda: yard.sql("SELECT state = 'stopped' FROM jobyard.servers"))
    assert (await yard.get("/overview"))["servers"] == []


async def test_after_the_grace_period_jobs_are_handed_back_at_no_cost_even_if_they_resist(yard):
    executor = await yard.executor("--grace", "200ms")
    jobs = [
        await shop.hold.options(attempts=1).enqueue("polite"),
        await shop.hold.options(attempts=1).enqueue("stubborn", stubborn=True),
        await shop.hold_plain.options(attempts=1).enqueue("plain"),
    ]
    await asyncio.gather(*(yard.marked(name) for name in ("polite", "stubborn", "plain")))
    executor.signal(signal.SIGTERM)
    assert await executor.exit_code() == 0
    for job in jobs:
        assert outcomes(await yard.wait(job, "waiting")) == ["handed_back"]
    assert await yard.sql("SELECT sum(failures + losses) FROM jobyard.jobs") == 0


async def test_sigterm_ends_an_executor_whose_loop_is_blocked(yard):
    executor = await yard.executor("--grace", "0")
    job = await shop.sleep_in_loop.enqueue()
    await yard.marked("sleep_in_loop")
    executor.signal(signal.SIGTERM)
    assert await executor.exit_code() == 0
    assert outcomes(await yard.wait(job, "waiting")) == ["handed_back"]


async def test_a_result_is_kept_through_an_outage_of_the_schedulers(yard):
    await yard.shorten_lease(2)
    executor = await yard.executor()
    job = await shop.hold.enqueue("work")
    await yard.marked("work")
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers"))
    await yard.scheduler.stop()
    yard.release("work")
    await until(lambda: yard.sql("SELECT seen_at < now() - interval '3 s' FROM jobyard.servers"))
    assert (await executor.probe("/healthz"), await executor.probe("/readyz")) == (200, 503)
    await yard.start_scheduler()
    assert outcomes(await yard.wait(job, "completed")) == ["completed"]


async def test_services_start_in_any_order(bare_yard):
    yard = bare_yard
    yard.nats.stop()
    executor = yard.process("executor", "tests.support.shop:app")
    await until(lambda: executor.probe("/healthz"))
    scheduler = yard.process("scheduler")
    await until(lambda: scheduler.probe("/healthz"))
    yard.nats.start()
    await scheduler.ready()
    assert await executor.probe("/readyz") == 503
    await yard.start_settings()
    await executor.ready()
    assert await (await shop.add.enqueue(2, 3)).result(30) == 5
    assert await scheduler.probe("/metrics") == 200


async def test_known_jobs_run_while_the_settings_service_is_down(yard):
    await yard.settings.stop()
    await yard.executor()
    assert await (await shop.add.enqueue(2, 3)).result(30) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shop"], "is not MODULE:APP"),
        (["nowhere.jobs:app"], 'there is no module "nowhere.jobs"'),
        (["tests.support.shop:ap"], 'the nearest is "app"'),
        (["tests.support.shop:app", "--types", "ecko"], 'unknown type "ecko": the nearest is "echo"'),
        (["tests.support.shop:app", "--grace", "25"], '--grace: "25" is ambiguous'),
    ],
)
async def test_a_wrong_command_line_says_what_is_wrong(bare_yard, arguments, message):
    code, output = await bare_yard.command("executor", *arguments)
    assert (code, message in output, "Traceback" in output) == (1, True, False)
