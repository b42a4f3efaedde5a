"""Children, undo jobs, retries by hand, and retention."""

from types import SimpleNamespace

import pytest

from jobyard import Conflict, Invalid
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.flows import ReadChildren
from jobyard.messages.leases import Advice, Offer, Wait, Waits
from jobyard.messages.tenants import DeleteJobs
from jobyard_scheduler.engine import faults
from jobyard_scheduler.engine.pending import Pending
from jobyard_scheduler.flows import advancing, following
from jobyard_scheduler.flows.circles import CircleSearch
from jobyard_scheduler.maintenance import housekeeping
from jobyard_scheduler.maintenance.departure import delete_jobs
from jobyard_scheduler.maintenance.retention import Retention
from tests.support import shop

IN_THE_LANE = {"queue": "ledger", "key": "a"}


async def act(world, verb, lease, **fields):
    await world.ask(world.new_command("act", verb=verb, job_id=lease.job_id, **fields))


async def states(world, flow):
    """Of the jobs that it has made."""
    return await world.sql(
        "SELECT ARRAY(SELECT state FROM jobyard.jobs WHERE parent = $1 ORDER BY id)", flow.job_id
    )


async def outcomes(server, flow, position=0):
    return [child.state for child in (await server.read(flow, ReadChildren, position=position)).children]


def named(name):
    return [{"args": {"value": name}}]


async def test_an_empty_run_all_is_over_at_once(world, server, flow):
    await server.store(flow, "run_all", "nothing")
    await server.store(flow, "step", "next")
    assert (await server.read(flow)).calls[0].counts == {}
    assert await world.sql("SELECT bool_and(finished_at IS NOT NULL) FROM jobyard.calls")


async def test_no_child_starts_before_the_last_page_and_a_call_that_broke_off_leaves_none(
    world, server, flow
):
    await server.store(flow, "run_all", "photos", jobs=[{}] * 3, more=True)
    assert await states(world, flow) == []
    await server.finish(flow, kind="stopped")
    flow = await server.take()
    await server.store(flow, "run_all", "photos", jobs=named("a"), more=True)
    for _ in range(2):
        await server.store(flow, "run_all", "photos", position=0, jobs=named("b"), first=1)
    await server.finish(flow, kind="wait")
    first, second = await server.claim()
    await server.finish(second, result=second.args)
    assert (await world.job(flow.job_id))["progress"]["fraction"] == 0.5
    await server.finish(first, result=first.args)
    children = (await server.read(await server.take(), ReadChildren, position=0)).children
    assert [bytes(child.result) for child in children] == [b'{"value":"a"}', b'{"value":"b"}']


async def test_many_children_start_over_several_turns_whoever_owns_the_app(world, server, flow, monkeypatch):
    monkeypatch.setattr(advancing, "MOST_JOBS", 4)
    await server.store(flow, "run_all", "photos", jobs=[{}] * 9, more=True)
    report = await server.report(flow, "run_all", "photos", jobs=[{}], first=9)
    world.deliver(Offer(server=server.server, sequence=99, free=0, held=[flow.token], reports=[report]))
    made = []
    for _ in range(5):
        await world.owner.take_turn()
        made.append(await world.connection.fetchval("SELECT count(parent) FROM jobyard.jobs"))
        await world.change_owner()
    assert made == [0, 4, 8, 10, 10]


async def test_a_child_that_is_canceled_by_hand_has_ended_for_its_flow(world, server, flow):
    await server.wait(flow, "run", "label", jobs=[{"delay": "1h"}])
    await world.act("cancel", await world.sql("SELECT job_id FROM jobyard.children"))
    child = (await server.read(await server.take())).calls[0].child
    assert (child.state, child.reason) == ("canceled", "canceled")


async def test_canceling_a_flow_cancels_only_the_children_that_it_made(world, server, flow):
    shared = await shop.echo.options(unique="shared", delay="1h").enqueue()
    await server.wait(flow, "run_all", "parts", jobs=[{}, {"delay": "1h"}, {"unique": "shared"}])
    running = await server.take()
    await act(world, "cancel", flow)
    assert running.token in server.stops
    with pytest.raises(Conflict, match="its children have yet to stop"):
        await act(world, "retry", flow)
    await server.finish(running, kind="stopped")
    assert (await states(world, flow), (await world.job(shared))["state"]) == (["canceled"] * 2, "waiting")
    await act(world, "retry", flow)
    await world.pass_time("1h")
    assert sorted(await server.drain()) == sorted(
        [flow.job_id, shared.id, running.job_id, running.job_id + 1]
    )
    assert await outcomes(server, flow) == ["completed"] * 3


@pytest.mark.parametrize(
    ("kind", "job"),
    [
        ("run", IN_THE_LANE),
        ("undo", IN_THE_LANE),
        ("run", {"unique": "u"}),
        ("run", {"idempotency_key": "i"}),
    ],
)
async def test_a_child_that_could_never_end_is_refused_to_the_flow_and_to_its_children(server, kind, job):
    await shop.echo.options(**IN_THE_LANE, unique="u", idempotency_key="i").enqueue()
    lease = await server.take()
    for _ in range(2):
        assert (await server.call(lease, kind, "stuck", jobs=[job])).deadlock
        await server.wait(lease, "run", "free", jobs=[{}])
        lease = await server.take()


@pytest.mark.parametrize("how", ["retry_children", "the child's own retry", "retry", "from_step"])
async def test_a_retry_reruns_only_the_children_that_did_not_complete(world, server, flow, how):
    await server.wait(flow, "run_all", "parts", jobs=[{}] * 3)
    good, bad, slow = await server.claim()
    await server.finish(good)
    await server.finish(bad, kind="fail")
    if how in ("retry", "from_step"):
        await server.finish(slow)
        lease = await server.take()
        if how == "from_step":
            await server.store(lease, "step", "report")
        await server.finish(lease, kind="fail" if how == "retry" else "completed")
        await act(world, "retry", flow, from_step="parts" if how == "from_step" else None)
    else:
        await (act(world, how, flow) if how == "retry_children" else act(world, "retry", bad))
        await server.finish(slow)
    assert await server.drain() == [bad.job_id, flow.job_id]
    assert (await server.names(flow), await outcomes(server, flow)) == (["parts"], ["completed"] * 3)


async def test_from_step_forgets_that_call_and_all_after_it(world, server, flow):
    for name in ("fetch", "render", "send"):
        await server.store(flow, "step", name)
    await server.finish(flow, result=flow.args)
    with pytest.raises(Conflict, match="is completed"):
        await act(world, "retry", flow)
    with pytest.raises(Invalid, match='unknown call "rendre": the nearest is "render"'):
        await act(world, "retry", flow, from_step="rendre")
    await act(world, "retry", flow, from_step="render")
    stored = await server.read(await server.take())
    assert ([call.name for call in stored.calls], stored.restarts) == (["fetch"], 1)
    assert (await world.job(flow.job_id))["result"] is None


async def test_undo_jobs_run_last_first_after_the_children_have_stopped_and_before_the_lane_goes_on(
    world, server
):
    _, behind = [await shop.echo.options(queue="mail").enqueue() for _ in range(2)]
    flow = await server.take()
    for name in ("refund", "restock"):
        await server.store(flow, "undo", name, jobs=named(name))
    await server.wait(flow, "run", "ship", jobs=[{}])
    child = await server.take()
    await act(world, "cancel", flow)
    assert await server.claim() == []
    await server.finish(child, kind="stopped")
    undone = []
    for kind in ("fail", "completed"):
        undone += await server.claim()
        await server.finish(undone[-1], kind=kind)
    assert [bytes(each.args) for each in undone] == [b'{"value":"restock"}', b'{"value":"refund"}']
    assert await server.drain() == [behind.id]
    assert await world.sql("SELECT count(*) FROM jobyard.jobs WHERE flow ? 'undo_failed'") == 1

    await act(world, "retry", undone[0])
    await server.drain()
    assert (await world.event_names(flow.job_id))[-3:] == ["canceled", "undo_failed", "undone"]
    with pytest.raises(Conflict, match="can only start over"):
        await act(world, "retry", flow, from_step="ship")
    await act(world, "retry", flow)
    assert await server.names(await server.take()) == []


async def test_a_flow_that_completes_runs_no_undo_job(world, server, flow):
    await server.store(flow, "undo", "refund", jobs=[{}])
    await server.finish(flow)
    assert await states(world, flow) == []


async def test_retention_spares_the_children_of_an_unfinished_flow_and_leaves_nothing_of_a_deleted_one(
    world, server, flow
):
    async def left_after_retention():
        await world.pass_time("400d")
        await Retention(world.database).delete_old_jobs()
        while await housekeeping.sql.flows.value(world.connection, most=10):
            pass
        tables = ("jobs WHERE app = 'shop'", "calls", "children", "signals")
        return [await world.sql(f"SELECT count(*) FROM jobyard.{table}") for table in tables]

    await server.wait(flow, "run_all", "parts", jobs=[{}] * 12)
    await server.finish(*await server.claim())
    await server.wait(await server.take(), "wait_for", "go")
    await world.sql("SELECT jobyard.signal($1, 'other')", flow.job_id)
    assert await left_after_retention() == [13, 2, 12, 1]
    await act(world, "cancel", flow)
    assert await left_after_retention() == [0, 0, 0, 0]


async def test_a_child_that_has_gone_by_the_time_of_a_retry_is_made_anew(world, server, flow):
    await server.wait(flow, "run", "label", jobs=named("again"))
    child = await server.run("fail")
    await server.run("fail")
    await world.sql("DELETE FROM jobyard.jobs WHERE id = $1", child.job_id)
    await act(world, "retry", flow)
    assert (await server.take()).args == child.args


async def test_a_flow_neither_keeps_the_children_of_a_deleted_tenant_nor_makes_them_anew(world, server, flow):
    await server.wait(flow, "run_all", "each", jobs=[{"tenant": "gone"}] * 2 + [{"tenant": "stays"}])
    children = sorted(await server.claim(), key=lambda lease: lease.job_id)
    for child, kind in zip(children, ("completed", "fail", "fail"), strict=True):
        await server.finish(child, kind=kind)
    lease = await server.take()
    request = SimpleNamespace(data=encode(DeleteJobs(tenant="gone")))
    assert (await delete_jobs(world.database, "shop", request)).count == 2
    await server.finish(lease, kind="fail")
    await act(world, "retry", flow)
    assert await server.drain() == [child.job_id, flow.job_id]
    assert await outcomes(server, flow) == ["completed", "failed", "completed"]


async def test_an_operator_marks_a_failed_undo_as_done(world, server, flow):
    await server.store(flow, "undo", "refund", jobs=[{}])
    await server.finish(flow, kind="fail")
    await server.run("fail")
    await act(world, "skip", flow)
    assert (await world.event_names(flow.job_id))[-3:] == ["failed", "undo_failed", "undone"]


@pytest.mark.parametrize("how", ["in bulk", "with its parent"])
async def test_a_flow_whose_undo_failed_is_not_started_over_among_others(world, server, flow, how):
    async def retry():
        bulk = world.new_command("act_in_bulk", verb="retry", job_ids=[child.job_id])
        await (world.ask(bulk) if how == "in bulk" else act(world, "retry", flow))
        leases = await server.claim()
        for lease in leases:
            await server.finish(lease, kind="fail")
        return child.job_id in [lease.job_id for lease in leases]

    await server.wait(flow, "run", "order", jobs=[{}])
    await server.store(child := await server.take(), "undo", "refund", jobs=[{}])
    await server.finish(child, kind="fail")
    for _ in ("its undo job", "its parent"):
        await server.run("fail")
    assert not await retry()
    await act(world, "skip", child)
    assert await retry()


async def test_the_undo_of_a_child_runs_before_that_of_its_flow(world, server, flow):
    await server.store(flow, "undo", "outer", jobs=named("outer"))
    await server.wait(flow, "run", "part", jobs=[{}])
    await server.store(child := await server.take(), "undo", "inner", jobs=named("inner"))
    await server.wait(child, "wait_for", "go")
    await act(world, "cancel", flow)
    for name in (b"inner", b"outer"):
        [lease] = await server.claim()
        assert name in bytes(lease.args)
        await server.finish(lease)


async def test_calls_that_share_one_child_all_get_its_result(world, server, flow, monkeypatch):
    monkeypatch.setattr(following, "MOST_SHARES", 2)
    await server.wait(flow, "run_all", "same", jobs=[{"unique": "u"} | named("once")[0]] * 7)
    child = await server.take()
    await server.finish(child, result=child.args)
    children = (await server.read(await server.take(), ReadChildren, position=0)).children
    assert [(each.id, each.result) for each in children] == [(child.job_id, child.args)] * 7


async def test_a_handler_that_awaits_a_flow_whose_child_is_behind_it_is_told_of_the_deadlock(
    world, server, flow
):
    await shop.echo.options(**IN_THE_LANE).enqueue()
    waiter = await server.take()
    await server.wait(flow, "run", "behind", jobs=[IN_THE_LANE])
    waits = Waits(server_id=server.server.id, waits=[Wait(waiter.job_id, waiter.token, flow.job_id, 1)])
    advice = await world.bus.request(subjects.client("shop", "waits"), encode(waits), Advice)
    assert [each.token for each in advice.deadlocks] == [waiter.token]


@pytest.mark.parametrize("by_way_of", ["lanes", "undo jobs", "a dependent"])
async def test_a_circle_through_other_jobs_is_broken_by_failing_one_child(world, server, by_way_of):
    search, other_lane = CircleSearch(world.database, world.bus), IN_THE_LANE | {"key": "b"}
    for lane in (IN_THE_LANE, other_lane):
        await shop.echo.options(**lane).enqueue()
    first, second = await server.claim()

    async def wait_in(lane, flow):
        if by_way_of == "undo jobs":
            await server.store(flow, "undo", "child", jobs=[lane])
            await server.finish(flow, kind="skip")
        else:
            await server.wait(flow, "run", "child", jobs=[lane])
        await search.take_round(["shop"])

    await wait_in(other_lane, first)
    assert await states(world, first) == ["waiting"]
    if by_way_of == "a dependent":
        dependent = await shop.echo.options(depends_on=[first.job_id]).enqueue()
    await wait_in({"depends_on": [dependent.id]} if by_way_of == "a dependent" else IN_THE_LANE, second)
    [failed] = (await world.get("/jobs", state="failed"))["items"]
    assert (failed["parent"], failed["reason"]) == (second.job_id, "deadlock")
    assert "is in a lane behind a job, which waits for it as its child" in failed["detail"]
    await server.drain()
    assert not await world.sql("SELECT count(*) FROM jobyard.live_jobs WHERE app = 'shop'")
    await world.count()
    assert len((await world.get("/errors"))["items"]) == 1


async def test_a_flow_whose_children_break_every_turn_fails_alone(world, server, flow, monkeypatch):
    monkeypatch.setattr(faults, "log_fault", lambda *_: None)
    # Only its last page has come.
    report = await server.report(flow, "run_all", "gaps", jobs=[{}], first=100_000)
    world.deliver(Offer(server=server.server, sequence=99, free=0, held=[flow.token], reports=[report]))
    await world.owner.take_turn()

    async def take_turn(work):
        await world.change_owner()
        world.owner.pending.take = lambda: work
        await world.owner.take_turn()

    with pytest.raises(AssertionError, match="fewer children") as fault:
        await take_turn(work := Pending())
    await faults.set_aside_what_fails("shop", work, fault.value, take_turn, refuse=None)
    await world.change_owner()
    assert "made the scheduler fail" in (await world.wait(flow.job_id, "failed"))["error"]


async def test_an_undo_job_that_is_a_duplicate_of_its_own_flow_fails_and_holds_nothing_up(world, server):
    await shop.echo.options(idempotency_key="i").enqueue()
    await server.store(flow := await server.take(), "undo", "itself", jobs=[{"idempotency_key": "i"}])
    await server.finish(flow, kind="fail")
    assert (await world.event_names(flow.job_id))[-2:] == ["failed", "undo_failed"]
