"""Steps, sleeps and signals."""

import asyncpg
import pytest

from jobyard import App, Conflict, Invalid, NotFound, limits
from jobyard.errors import TooLarge
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.flows import ReadCalls, ReadSignal, Stored
from jobyard.messages.leases import Outcome
from tests.simulation.flow_puppet import FlowPuppet
from tests.support import shop

NUMBER = {"type": "integer"}


async def signal(world, lease, value, name="go"):
    await world.ask(world.new_command("signal", job_id=lease.job_id, name=name, value=value))


async def status(world, lease):
    return tuple(await world.sql("SELECT (state, reason) FROM jobyard.jobs WHERE id = $1", lease.job_id))


async def test_a_step_leaves_the_row_of_its_job_alone_and_a_new_owner_knows_how_far_it_has_come(
    world, server, flow
):
    version = f"SELECT xmin::text FROM jobyard.jobs WHERE id = {flow.job_id}"
    await server.store(flow, "step", "first", value=1)
    written = await world.sql(version)
    await server.store(flow, "step", "second", value=2)
    await world.restart_scheduler()
    await server.store(flow, "step", "second", position=1, value="a repeat")
    await server.store(flow, "step", "third", value=3)
    assert [bytes(call.value) for call in (await server.read(flow)).calls] == [b"1", b"2", b"3"]
    assert await world.sql(version) == written


async def test_only_the_current_attempt_stores_a_step_and_that_resets_the_failures(world, server, flow):
    await server.finish(flow, kind="error")
    second = await server.take()
    assert (second.attempt, second.flow, second.created_at) == (2, False, flow.created_at)
    assert await server.call(flow, "step", "late", value=0) is None
    last_words = await server.report(second, "step", "charge", value=1)
    await server.offer(outcomes=[Outcome(second.job_id, second.token, "stopped")], reports=[last_words])
    third = await server.take()
    assert (third.attempt, third.flow, await server.names(third)) == (1, True, ["charge"])


async def test_a_flow_sleeps_even_if_its_server_is_lost_before_it_has_said_that_it_waits(world, server, flow):
    await server.store(flow, "sleep", "cool-off", delay="1h")
    await server.crash()
    other = FlowPuppet(world)
    assert (await status(world, flow), await other.claim()) == (("waiting", "sleep"), [])
    await world.pass_time("1h")
    assert await other.claim_ids() == [flow.job_id]


async def test_a_flow_that_is_canceled_in_its_sleep_never_wakes_and_a_retry_sleeps_the_rest(
    world, server, flow
):
    await server.wait(flow, "sleep", "cool-off", delay="3d")
    await world.act("cancel", flow.job_id)
    await world.pass_time("2d")
    assert await status(world, flow) == ("canceled", "canceled")
    await world.act("retry", flow.job_id)
    assert (await status(world, flow), await server.claim()) == (("waiting", "sleep"), [])
    await world.act("cancel", flow.job_id)
    await world.pass_time("2d")
    assert await server.claim() == []
    assert await world.event_names(flow.job_id) == [
        "queued",
        "started",
        "queued",
        "canceled",
        "queued",
        "canceled",
    ]


async def test_an_operator_ends_a_sleep_but_not_a_wait_for_a_signal(world, server, flow):
    await server.wait(flow, "sleep", "cool-off", delay="3d")
    await world.act("start", flow.job_id)
    assert await world.sql("SELECT finished_at <= now() FROM jobyard.calls")
    await server.wait(await server.take(), "wait_for", "go", delay="1h")
    code, problem = await world.call("POST", f"/jobs/{flow.job_id}/start")
    assert (code, 'waiting for the signal "go". Send it' in problem["detail"]) == (409, True)
    assert (await status(world, flow), await server.claim()) == (("waiting", "signal"), [])


async def test_a_deadline_covers_the_waits(world, server):
    await shop.echo.options(deadline=world.now.replace(hour=1)).enqueue()
    await server.wait(flow := await server.take(), "wait_for", "go")
    await world.pass_time("1h")
    await world.ask(world.new_command("abort_overdue"))
    assert await status(world, flow) == ("timed_out", "deadline")


async def test_waiting_counts_toward_neither_the_run_timeout_nor_the_average(world):
    app, _ = await world.with_task(every="1d", run_timeout="10s")
    server = FlowPuppet(world, app)
    for ending in ("completed", "stopped"):
        lease = await server.take()
        await world.pass_time("4s")
        await server.wait(lease, "sleep", "nap", delay="1h")
        await world.pass_time("1h")
        lease = await server.take()
        await world.pass_time("5s")
        assert lease.token not in server.stops
        if ending == "stopped":
            await world.pass_time("2s")
            assert lease.token in server.timed_out
        await server.finish(lease, kind=ending)
        await world.pass_time("1d")
    assert round(await world.sql("SELECT max(run_seconds) FROM jobyard.averages")) == 9


async def test_a_waiting_flow_keeps_its_lane_and_its_key_but_no_place_and_wakes_outside_the_pace(world):
    app = App("shop")
    app.queue("slow", rate_limit=1)
    job = app.job(name="echo", concurrency=1)(shop.echo.handler)
    await world.register(app)
    server = FlowPuppet(world, app)
    first, _ = [await job.options(queue="slow", unique=key).enqueue() for key in "ab"]
    await server.wait(await server.take(), "sleep", "nap", delay="1m")
    assert (await job.options(unique="a").enqueue()).id == first.id
    other = await job.enqueue()
    assert await server.drain() == [other.id]
    await world.pass_time("1m")
    assert await server.drain() == [first.id]
    await world.pass_time("59m")
    assert len(await server.drain()) == 1


@pytest.mark.parametrize(
    "when", ["before the call", "before the outcome", "after the outcome", "in one turn"]
)
async def test_a_signal_that_races_the_wait_wakes_the_flow(world, server, flow, when):
    report = await server.report(flow, "wait_for", "go", signals=["go"])
    await signal(world, flow, 0, name="another")
    if when == "before the call":
        await signal(world, flow, 7)
    if when == "in one turn":
        world.deliver(world.new_command("signal", job_id=flow.job_id, name="go", value=7))
    await server.offer(reports=[report])
    if when == "before the outcome":
        await signal(world, flow, 7)
    await server.finish(flow, kind="wait")
    if when == "after the outcome":
        assert await server.claim() == []
        await signal(world, flow, 7)
    assert await server.take_signal(await server.take(), "go") == "7"


@pytest.mark.parametrize("by_sql", [False, True])
@pytest.mark.parametrize("after", ["59s", "61s"])
async def test_a_signal_that_races_the_timeout_counts_by_when_it_came(world, server, flow, after, by_sql):
    await server.wait(flow, "wait_for", "go", delay="1m")
    await world.pass_time(after)
    if by_sql:
        await world.connection.execute("SELECT jobyard.signal($1, 'go', '7')", flow.job_id)
    else:
        await signal(world, flow, 7)
    await world.restart_scheduler(away_for="10s")
    lease = await server.take()
    if after == "61s":
        assert await server.take_signal(lease, "go") is None
        await server.store(lease, "wait_for", "go", signals=["go"], error_type="TimeoutError")
    assert await server.take_signal(lease, "go") == "7"


async def test_signals_are_kept_in_order_and_one_that_does_not_fit_never_poisons_the_flow(
    world, server, flow
):
    await signal(world, flow, "early")
    found = await server.read(flow, ReadSignal, signals=["go"])
    await server.store(flow, "wait_for", "go", signals=["go"], signal_id=found.signal.id, error="no number")
    await server.wait(flow, "wait_for", "go", schema=NUMBER)
    with pytest.raises(Invalid, match="does not fit"):
        await signal(world, flow, "late")
    with pytest.raises(asyncpg.DataError, match="does not fit"):
        await world.sql("SELECT jobyard.signal($1, 'go', '[]')", flow.job_id)
    twice = world.new_command("signal", job_id=flow.job_id, name="go", value=1)
    await world.ask(twice)
    await world.ask(twice)
    await signal(world, flow, "for the next wait")
    lease = await server.take()
    assert [await server.take_signal(lease, "go") for _ in range(2)] == ["1", '"for the next wait"']
    states = await world.sql("SELECT array_agg(state ORDER BY id) FROM jobyard.signals")
    assert states == ["set_aside", "taken", "taken"]
    await server.finish(lease)
    with pytest.raises(Conflict, match="has ended as completed"):
        await signal(world, flow, 2)


async def test_a_retry_by_hand_waits_anew_after_a_timeout(world, server, flow):
    await server.wait(flow, "wait_for", "go", delay="1m")
    await world.pass_time("1m")
    await server.run("fail")
    await world.act("retry", flow.job_id)
    await server.wait(await server.take(), "wait_for", "go", delay="1m")
    assert await server.claim() == []


async def test_calls_and_signals_past_a_limit_are_refused(world, server, flow, monkeypatch):
    for name, most in {"FLOW_CALLS": 3, "FLOW_BYTES": 20, "UNTAKEN_SIGNALS": 1, "CHILDREN": 2}.items():
        monkeypatch.setattr(limits, name, most)

    async def refusal(kind, **fields):
        return (await server.call(flow, kind, "call", **fields)).error

    assert "256 KiB" in await refusal("step", value="x" * limits.VALUE_BYTES)
    assert "next call is at 0" in await refusal("step", position=1)
    assert "at most 2 children" in await refusal("run_all", jobs=[{}], first=2)
    assert 'job 2: unknown type "ehco"' in await refusal("run_all", jobs=[{}, {"type": "ehco"}])
    assert "cannot make a job of the app" in await refusal("run", jobs=[{"app": "office"}])
    assert await refusal("step", value="x" * 10) is None
    assert "32 MiB" in await refusal("step", value="x" * 10)
    assert [await refusal("step"), await refusal("step")] == [None, None]
    assert "at most 3 durable calls" in await refusal("step")
    await signal(world, flow, 1)
    with pytest.raises(TooLarge, match="limit of 1,000 signals"):
        await signal(world, flow, 2)


async def test_large_values_are_read_in_pages_and_only_by_their_own_app(world, server, flow):
    for position in range(7):
        await server.store(flow, "step", f"part-{position}", position=position, value="x" * 250_000)
    pages = [await server.read(flow, position=position) for position in (0, 3, 6)]
    assert [(len(page.calls), page.more) for page in pages] == [(3, True), (3, True), (1, False)]
    with pytest.raises(NotFound):
        await world.bus.request(
            subjects.client("office", "flow"), encode(ReadCalls(job_id=flow.job_id)), Stored
        )


async def test_a_flow_wakes_although_its_rate_limit_is_used_up_but_a_retry_waits_for_it(world):
    app = App("shop")
    job = app.job(name="echo", limit=app.limit("provider", rate="1/1h"))(shop.echo.handler)
    await world.register(app)
    server = FlowPuppet(world, app)
    first, second = await job.enqueue(), await job.enqueue()
    await server.wait(await server.take(), "sleep", "nap", delay="30m")
    await world.pass_time("30m")
    [lease] = await server.claim()
    await server.finish(lease, kind="error")
    await world.pass_time("29m")
    assert (lease.job_id, await server.claim()) == (first.id, [])
    await world.pass_time("2m")
    assert await server.claim_ids() == [second.id]
