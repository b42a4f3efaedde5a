"""Flows on a real executor. The tests share one installation, and the last one deploys."""

import asyncio
import signal
from datetime import date
from decimal import Decimal

import pytest
import pytest_asyncio

from jobyard import Conflict, Invalid, JobFailed, NotFound
from jobyard.messages import subjects
from jobyard.messages.codec import decode
from jobyard.messages.leases import Assignment
from jobyard_cli.dev.nats import LocalNats
from tests.conftest import own_database
from tests.flows import depot
from tests.support.collector import Collector
from tests.support.waiting import until
from tests.support.yard import Yard

pytestmark = pytest.mark.asyncio(loop_scope="module")

APPROVAL = depot.Approval("finance", date(2030, 1, 31))


async def start_executor(yard, **variables):
    return await yard.executor("--slots", 4, target="tests.flows.depot:app", **variables)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def yard(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flows")
    with LocalNats(folder / "nats") as nats, pytest.MonkeyPatch.context() as monkeypatch:
        async with own_database(postgres) as url, Yard(url, nats, folder, monkeypatch) as yard:
            await yard.start_services()
            await yard.register(depot.app)
            yard.collector = await Collector.start(yard)
            yard.first = await start_executor(yard, **yard.collector.variables, OTEL_BSP_SCHEDULE_DELAY="50")
            yield yard


def effects(yard, job):
    return yard.marks(f"effects-{job.id}")


async def running_child(yard, job):
    found = await until(
        lambda: yard.sql("SELECT id FROM jobyard.jobs WHERE parent = $1 AND type = 'linger'", job.id)
    )
    await yard.wait(found, "running")
    return depot.linger.job(found)


async def test_waits_that_could_never_end_as_written_are_refused(yard):
    flows = [await depot.borrow.options(key=own).enqueue(other) for own, other in ("ab", "ba")]
    for flow in flows:
        await flow.signal("go")
    with pytest.raises(JobFailed, match="cannot limit a durable wait"):
        await (await depot.short_nap.enqueue()).result()
    assert {await flow.result() for flow in flows} == {"gave way", "went on"}


@pytest.mark.parametrize("job_type", [depot.order, depot.order_plain], ids=["coroutine", "plain def"])
async def test_a_flow_makes_each_kind_of_call_and_its_replays_repeat_nothing(yard, job_type):
    job = await job_type.enqueue()
    await yard.wait(job, "waiting", reason="sleep")
    await job.start_now()
    await yard.wait(job, "waiting", reason="signal")
    with pytest.raises(Invalid, match="does not fit"):
        await job.signal("approval", {"by": 7})
    await job.signal("approval", APPROVAL)
    results = [Decimal(2), "ValueError: 3 is odd", Decimal(1)]
    assert await job.result(30) == repr((Decimal("9.90"), APPROVAL, Decimal(4), results, 2, 1, 0))
    assert effects(yard, job) == ["charge"]
    assert yard.marks(f"errors-{job.id}") == []
    log = await yard.get(f"/jobs/{job.id}/log")
    assert [line["message"] for line in log["items"]] == ["begun", "charged", "cooled off"]
    step = await yard.collector.span("step charge", job=str(job.id))
    assert (await until(lambda: yard.collector.ancestors(step)))[0] == f"process {job_type.name}"
    with pytest.raises(Conflict, match="has ended"):
        await job.signal("approval", APPROVAL)


async def test_signals_come_by_every_route_and_wait_in_order_and_one_that_does_not_fit_is_set_aside(yard):
    job, connection = await depot.tally.enqueue(), await yard.connect()
    await yard.wait(job, "waiting", reason="sleep")
    for _ in range(2):
        await job.signal("vote", 1, idempotency_key="first")
    await job.signal("vote", "aye")
    await asyncio.to_thread(job.signal_sync, "vote", 2)
    with pytest.MonkeyPatch.context() as patch:
        await depot.app.close()
        patch.delenv("JOBYARD_NATS_URL")
        for _ in range(2):
            await job.signal("vote", 3, idempotency_key="third")
        await job.signal("a name? #1", None)
        await depot.app.close()
    await job.start_now()
    await yard.wait(job, "waiting", reason="signal")
    assert (await yard.call("POST", f"/jobs/{job.id}/signals/vote", {"value": "nay"}))[0] == 422
    with pytest.raises(ZeroDivisionError):
        async with connection.transaction():
            await job.signal("vote", 99, conn=connection)
            raise ZeroDivisionError
    async with connection.transaction():
        with pytest.raises(Invalid, match="does not fit"):
            await job.signal("vote", "nay", conn=connection)
        with pytest.raises(Invalid, match="idempotency_key: a signal with `conn` takes none"):
            await job.signal("vote", 97, idempotency_key="fourth", conn=connection)
        with pytest.raises(NotFound):
            await depot.order.job(job.id).signal("vote", 98, conn=connection)
        await job.signal("vote", 4, conn=connection)
        await connection.execute("SELECT jobyard.signal($1, 'close', '0')", job.id)
    assert await job.result(30) == [1, 2, 3, 4]
    left = "SELECT array_agg(state || ' ' || name ORDER BY id) FROM jobyard.signals WHERE job_id = $1"
    assert await yard.sql(f"{left} AND state <> 'taken'", job.id) == ["set_aside vote", "untaken a name? #1"]


async def test_a_wait_that_has_timed_out_does_so_at_each_replay_and_takes_no_signal(yard):
    job = await depot.impatient.enqueue()
    await until(lambda: yard.sql("SELECT count(*) = 2 FROM jobyard.calls WHERE job_id = $1", job.id))
    await job.signal("word", "late")
    assert await job.result(30) == ["nothing", "late"]


async def test_a_caught_step_error_is_replayed_and_each_stored_call_resets_the_attempts(yard):
    job = await depot.pay.enqueue()
    assert await job.result(30) == 'step "first" raised ConnectionError: first is declined'
    assert effects(yard, job) == ["first", "second", "second", "third", "third"]
    keys = yard.marks(f"keys-{job.id}")
    assert [keys.index(key) for key in keys] == [0, 1, 1, 3, 3]
    assert yard.marks(f"errors-{job.id}") == ["middleware StepFailed", "on_failure StepFailed False"] * 2


async def test_a_child_that_is_canceled_by_hand_fails_a_run_and_is_one_outcome_of_a_run_all(yard):
    one, many = await depot.await_one.enqueue(), await depot.await_all.enqueue()
    for job in (one, many):
        await (await running_child(yard, job)).cancel()
    assert await many.result(30) == ["canceled", "completed"]
    with pytest.raises(JobFailed, match=r"JobFailed: job \d+ ended as canceled"):
        await one.result(30)
    assert yard.marks(f"errors-{one.id}") == ["middleware JobFailed", "on_failure JobFailed True"]


async def test_children_that_take_several_pages_come_back_in_order(yard):
    assert await (await depot.spread.enqueue(1_200)).result(60)


async def test_a_flow_that_a_server_held_ahead_of_its_slots_makes_its_calls_like_any_other(yard):
    held_ahead = []

    async def tap(message):
        held_ahead.extend(lease.job_id for lease in decode(message.data, Assignment).ahead)

    async def some_were_held_ahead():
        jobs = await asyncio.gather(*(depot.count_up.enqueue() for _ in range(100)))
        assert await asyncio.gather(*(job.result(30) for job in jobs)) == [2] * 100
        return {job.id for job in jobs} & {*held_ahead}

    await yard.bus.listen(subjects.server("depot", "*"), tap)
    await until(some_were_held_ahead)
    assert len(set(yard.marks("counted"))) == len(yard.marks("counted"))


async def test_a_cancel_during_a_sleep_runs_the_undo_and_one_among_children_stops_them(yard):
    sleeper, parent = await depot.order.enqueue(), await depot.await_one.enqueue()
    await yard.wait(sleeper, "waiting", reason="sleep")
    child = await running_child(yard, parent)
    await asyncio.gather(sleeper.cancel(), parent.cancel())
    await yard.wait(child, "canceled")
    assert await yard.marked(f"effects-{sleeper.id}", 2) == ["charge", "undo charge"]


async def test_a_misuse_fails_the_job_at_once(yard):
    for job_type, how, message in (
        (depot.misuse, "swallow", "caught the BaseException"),
        (depot.misuse_plain, "swallow", "caught the BaseException"),
        (depot.misuse, "enqueue", "inside a ctx.step"),
        (depot.misuse_plain, "enqueue", "inside a ctx.step"),
        (depot.misuse, "block", "would freeze its executor"),
        (depot.misuse_plain, "drop", "use sleep_sync"),
    ):
        assert message in (await yard.wait(await job_type.enqueue(how), "failed", attempt=1))["error"]


async def test_a_step_that_is_stopped_runs_again_though_the_handler_makes_a_call_on_its_way_out(yard):
    for job in [await depot.tidy.enqueue(), await depot.tidy_plain.enqueue()]:
        await job.result(30)
        assert effects(yard, job) == ["work", "work", "tidy"]


async def test_a_retry_goes_on_from_the_failed_call_or_from_a_step_or_after_undo_from_the_start(yard):
    job, undone = await depot.book.enqueue(False), await depot.book.enqueue(True)
    await yard.wait(job, "failed")
    yard.release(f"pay-{job.id}")
    await job.retry()
    await yard.wait(job, "completed")
    await job.retry(from_step="hotel")
    assert await yard.marked(f"effects-{job.id}", 3) == ["flight", "hotel", "hotel"]
    assert len(set(await yard.marked(f"keys-{job.id}", 3))) == 3

    async def has_undone():
        return "undone" in await yard.event_names(undone)

    await until(has_undone)
    yard.release(f"pay-{undone.id}")
    await undone.retry()
    await yard.wait(undone, "completed")
    assert effects(yard, undone) == ["flight", "hotel", "undo hotel", "undo flight", "flight", "hotel"]
    assert len(set(yard.marks(f"keys-{undone.id}"))) == 4


async def test_a_deploy_and_a_rollback_while_flows_wait(yard):
    async def replace(executor, version):
        executor.signal(signal.SIGTERM)
        assert await executor.exit_code() == 0
        return await start_executor(yard, DEPOT_VERSION=version)

    marked, renamed, resumed = jobs = [await depot.checkout.enqueue(each) for each in (False, True, True)]
    for job in jobs:
        await yard.wait(job, "waiting", reason="signal")
    second = await replace(yard.first, "2")
    jobs.append(new := await depot.checkout.enqueue(False))
    for job in jobs:
        await job.signal("go")
    await asyncio.gather(marked.result(30), new.result(30))
    assert effects(yard, marked) == ["charge", "ship 2"]
    assert effects(yard, new) == ["charge", "screen", "ship 2"]
    for job in (renamed, resumed):
        held = await yard.wait(job, "waiting", reason="changed")
        assert all(name in held["error"] for name in ('"bill"', '"charge"'))
        assert effects(yard, job) == ["charge"]

    await yard.act("resume", resumed)
    await resumed.result(30)
    assert effects(yard, resumed) == ["charge", "charge", "screen", "ship 2"]

    yard.first = await replace(second, "1")
    await renamed.result(30)
    assert effects(yard, renamed) == ["charge", "ship 1"]
