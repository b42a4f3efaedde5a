"""The limits of flows, debouncing, terms and subscribers: at the value, one past it and ten times."""

import asyncio
import os
import random
import secrets
from datetime import datetime, timedelta
from unittest.mock import patch
from urllib.parse import quote

import asyncpg
import pytest

import jobyard
from jobyard import App, Full, Invalid
from jobyard.durations import Duration
from jobyard.messages import subjects
from jobyard.messages.subscribers import Fetched
from tests.limits import handlers
from tests.limits.handlers import digest, nested, text_of
from tests.limits.routes import KIB, OR_NATS, compact, job, past, wide
from tests.support.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

LARGEST_COUNT = 2**31 - 1


def sized(size):
    """A value of that many bytes in JSON."""
    return text_of(size - len('""'))


async def error_of(routes, flow):
    return (await routes.yard.wait(flow, "failed"))["error"]


@pytest.mark.parametrize("handler", ["keep", "keep_plain"])
async def test_a_steps_value_is_replayed_whole_or_fails_its_own_flow(routes, handler):
    keep = routes.over_nats.types[handler]
    for measure, limit, naming in (("size", 256 * KIB, "256 KiB"), ("depth", 64, "64")):
        fits, whole = await keep.enqueue(**{measure: limit}), handlers.give_plain(None, **{measure: limit})
        assert await fits.result(30) == digest([whole])
        assert (await routes.yard.get(f"/jobs/{fits.id}/steps"))["items"][0]["value"] == whole
        for amount in past(limit):
            assert f"limit of {naming}" in await error_of(routes, await keep.enqueue(**{measure: amount}))


async def test_a_call_has_a_name_of_256_characters_by_which_it_is_rerun(routes):
    keep, name = routes.over_nats.types["keep"], wide(random.Random(0), 255)
    flow = await keep.enqueue(size=3, prefix=name)
    await flow.result(30)
    for length in past(256):
        assert "256" in await error_of(routes, await keep.enqueue(size=3, prefix="n" * (length - 1)))
        with pytest.raises(Invalid, match="256"):
            await flow.retry(from_step="n" * length)
        with pytest.raises(jobyard.JobyardError, match="256"):
            await routes.command("jobs", "retry", flow.id, "--from-step", "n" * length, "-y")
    await routes.command("jobs", "retry", flow.id, "--from-step", f"{name}0", "-y")
    assert await flow.result(30) == digest(["x"])


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_a_flow_has_10000_calls_and_32_mib(routes):
    """Each makes a sleep after its steps, and so is replayed with all of them."""
    keep = routes.over_nats.types["keep"]
    for count, size, naming in ((9_999, 3, "10,000 durable calls"), (128, 256 * KIB, "32 MiB")):
        fits, too_many = [await keep.enqueue(size=size, count=each) for each in (count, count + 1)]
        assert await fits.result(300) == digest([sized(size)] * count)
        with pytest.raises(jobyard.JobFailed, match=naming):
            await too_many.result(300)


async def test_children_with_the_largest_arguments_and_results_are_whole_or_none_is_made(routes):
    fan_out, most = routes.over_nats.types["fan_out"], 256 * KIB - len('{"value":}')
    assert await (await fan_out.enqueue([most] * 9)).result(60) == digest([sized(most)] * 9)
    for size in past(most):
        flow = await fan_out.enqueue([most] * 5 + [size])
        assert "limit of 256 KiB" in await error_of(routes, flow)
        assert (await routes.yard.get("/jobs", parent=flow.id))["items"] == []


class Signals:
    """Every way in which a signal can come."""

    def __init__(self, routes):
        self._routes = routes
        self.all = [self.over_nats, self.over_http, self.in_transaction, self.nats, self.http, self.sql]

    async def over_nats(self, flow, name, value, **options):
        await self._routes.over_nats.types["listen"].job(flow).signal(name, value, **options)

    async def over_http(self, flow, name, value):
        with patch.dict(os.environ, JOBYARD_NATS_URL=""):
            await self._routes.over_http.types["listen"].job(flow).signal(name, value)

    async def in_transaction(self, flow, name, value):
        async with self._routes.connection.transaction():
            await self.over_nats(flow, name, value, conn=self._routes.connection)

    async def nats(self, flow, name, value):
        signal = {"command": "signal", "job_id": flow, "name": name, "value": value}
        await self._routes.ask("sizes", "command", signal)

    async def http(self, flow, name, value):
        await self._routes.post(f"/jobs/{flow}/signals/{quote(name, safe='')}", {"value": value})

    async def sql(self, flow, name, value):
        await self._routes.connection.execute(
            "SELECT jobyard.signal($1, $2, $3::text)", flow, name, compact(value)
        )

    async def command_line(self, flow, name, value):
        await self._routes.command("jobs", "signal", "--value", compact(value), "--", flow, name)

    async def refused(self, route, flow, name, value, naming):
        with pytest.raises((Invalid, asyncpg.PostgresError), match=naming):
            await route(flow, name, value)


async def test_a_signal_reaches_its_flow_whole_or_is_refused(routes):
    signals, listen = Signals(routes), routes.over_nats.types["listen"]
    longest, odd = wide(random.Random(1), 256), "-a b?c#d%2F%+&;\\'\"\n.."
    for route in (*signals.all, signals.command_line):
        # A command's argument cannot be that long.
        size = 100 * KIB if route == signals.command_line else 256 * KIB
        sent = [[longest, sized(size)], [odd, nested(64)]]
        flow = await listen.enqueue([longest, odd], count=2)
        for length in past(256):
            await signals.refused(route, flow.id, "n" * length, 1, "256")
        for depth in past(64):
            await signals.refused(route, flow.id, odd, nested(depth), "64")
        for size in past(256 * KIB) if route != signals.command_line else ():
            await signals.refused(route, flow.id, odd, sized(size), "256 KiB" + OR_NATS)
        for name, value in sent:
            await route(flow.id, name, value)
        assert await flow.result(30) == digest(sent), route


async def test_a_wait_has_20_names_and_a_flow_1000_signals_that_it_has_not_taken(routes):
    signals, listen, chance = Signals(routes), routes.over_nats.types["listen"], random.Random(2)
    names = [wide(chance, 256) for _ in range(20)]
    for count in past(20):
        flow = await listen.enqueue([str(number) for number in range(count)])
        assert "1 to 20 signals" in await error_of(routes, flow)
    flow = await listen.options(delay="1h").enqueue(names)
    await routes.yard.sql(
        "SELECT count(jobyard.signal($1, $2, n::text)) FROM generate_series(1, 999) n", flow.id, names[-1]
    )
    await routes.admitted()
    await signals.over_nats(flow.id, names[0], "the last")
    for route in (*signals.all, signals.command_line):
        await signals.refused(route, flow.id, names[0], "one more", "limit of 1,000")
    kept = (await routes.yard.get(f"/jobs/{flow.id}/signals", limit=1_000))["items"]
    assert [each["value"] for each in kept] == [*range(1, 1_000), "the last"]
    await flow.start_now()
    assert await flow.result(30) == digest([[names[-1], 1]])


async def test_a_debounce_a_sleep_and_a_timeout_last_up_to_36500_days(routes):
    def lasts_that_long(until, since):
        wait = datetime.fromisoformat(until) - datetime.fromisoformat(since)
        return abs(wait - timedelta(days=36_500)) < timedelta(minutes=1)

    yard, chance = routes.yard, random.Random(3)
    for route in routes.all:
        key = {"unique": wide(chance, 256), "tenant": wide(chance, 256)}
        stored = await routes.stored(route, job(debounce="36500d", max_delay="36500d", **key))
        shown = await yard.wait(stored, "waiting", reason="debounce")
        assert lasts_that_long(shown["run_at"], shown["created_at"])
        for days in past(36_500):
            await routes.refused(route, job(debounce=f"{days}d", **key), "debounce: ")
            await routes.refused(route, job(debounce="1s", max_delay=f"{days}d", **key), "max_delay: ")
        largest = sized(256 * KIB - len('{"value":}'))
        # The command takes arguments that long only from a file, whose rows cannot share a key.
        largest = "short" if route == routes.command_line else largest
        await route(job({"value": largest}, debounce="0", **key))
        await yard.wait(stored, "completed", result=digest(largest))
    for call, reason in (("sleep", "sleep"), ("wait_for", "signal")):
        flow = await routes.over_nats.types["rest"].enqueue(call, "36500d")
        await until(lambda flow=flow: yard.sql("SELECT true FROM jobyard.calls WHERE job_id = $1", flow.id))
        shown = await yard.wait(flow, "waiting", reason=reason)
        assert lasts_that_long(shown["flow"]["until"], shown["created_at"])
        await yard.get(f"/jobs/{flow.id}/explain")
        for days in past(36_500):
            too_long = await routes.over_nats.types["rest"].enqueue(call, f"{days}d")
            assert f"ctx.{call}" in await error_of(routes, too_long)


async def test_a_job_passes_8_limits_and_backs_off_with_every_name_and_key_at_its_longest(routes):
    yard, chance = routes.yard, random.Random(4)
    name, tenant = secrets.token_hex(32), wide(chance, 256)
    app = App(name)
    limits = [
        app.limit(
            secrets.token_hex(32), rate="5/1s", concurrency=LARGEST_COUNT, per_tenant=True, key_field="value"
        )
        for _ in range(9)
    ]
    with pytest.raises(Invalid, match="up to 8"):
        app.job(name="nine", limit=limits)(handlers.take)
    take = app.job(name=name, limit=limits[:8], queue=app.queue(name, per_tenant=True))(handlers.take)
    await yard.register(app)
    server, value = await yard.puppet(app), sized(200 * KIB)
    first, second = [
        await take.options(tenant=tenant, key=wide(chance, 256)).enqueue(value) for _ in range(2)
    ]
    await server.run("snooze", delay=Duration(days=36_500), hold_limit=True)
    assert await server.claim() == []
    assert (await yard.get(f"/jobs/{second.id}/explain"))["gate"]["kind"] == "back_off"
    await routes.command("jobs", "end-back-off", second.id)
    assert (await server.run()).job_id == second.id
    await yard.wait(first, "waiting")
    for count in past(8):
        with pytest.raises(Invalid, match="up to 8"):
            await routes.command(
                "types", "set", name, name, "limit=" + ",".join(f"l{n}" for n in range(count))
            )


async def test_a_quota_holds_at_its_value_by_every_route_and_a_tenant_has_the_longest_name(routes):
    yard, tenant = routes.yard, wide(random.Random(5), 256)

    async def set_quota(amount, tenant=tenant):
        await routes.command("apps", "set", "sizes", f"tenant_max_waiting={amount}", "--tenant", tenant)

    async def is_counted():
        return await yard.sql("SELECT jobs FROM jobyard.waiting_counts WHERE tenant = $1", tenant) == waiting

    for waiting, route in enumerate(routes.all, 1):
        await set_quota(waiting)
        await routes.stored(route, job(tenant=tenant, delay="1d"))
        await until(is_counted)
        await routes.refused(route, job(tenant=tenant, delay="1d"), "would have more than", Full)
    await set_quota(waiting + 2)
    await routes.refused(
        routes.nats_batch, [job(tenant=tenant, delay="1d")] * 3, "would have more than", Full
    )
    await set_quota(LARGEST_COUNT)
    await routes.stored(routes.sql, job(tenant=tenant, delay="1d"))
    for amount in (-1, *past(LARGEST_COUNT)):
        with pytest.raises(Invalid, match="tenant_max_waiting: "):
            await set_quota(amount)
    for length in past(256):
        for command in (("pause", "sizes"), ("resume", "sizes"), ("show", "sizes"), ("delete", "-y")):
            with pytest.raises(Invalid, match=r"tenant: .*256"):
                await routes.command("tenants", *command, "t" * length)
        with pytest.raises(Invalid, match=r"tenant: .*256"):
            await set_quota(1, "t" * length)
    for length in past(2_000):
        with pytest.raises(Invalid, match=r"note: .*2000"):
            await routes.command("tenants", "pause", "sizes", tenant, "--note", "n" * length)
    await routes.command("tenants", "pause", "sizes", tenant, "--for", "36500d", "--note", "🎉" * 2_000)
    assert (await yard.get("/apps/sizes/tenant", tenant=tenant))["pause"]["note"] == "🎉" * 2_000
    await routes.command("tenants", "delete", tenant, "-y")
    assert (await yard.get("/jobs/count", tenant=tenant))["count"] == 0


async def test_a_subscriber_with_the_widest_window_gets_the_largest_events(routes):
    """Each has 32 labels at their longest, so that only a few fit into one message."""
    chance, name = random.Random(6), "s" * 64
    labels = {wide(chance, 256): wide(chance, 256) for _ in range(32)}
    later = routes.over_nats.types["hoard"].options(labels=labels, delay="1d")
    await routes.over_nats.enqueue_many(later.prepare(1) for _ in range(40))
    heard = 0
    async with asyncio.timeout(60):
        async with jobyard.subscribe(
            name, app="sizes", type="hoard", events="queued", window=1_000
        ) as events:
            async for event in events:
                if (heard := heard + (event.data.get("labels") == labels)) == 40:
                    break
    for length in past(64):
        for terms in (
            {"name": "s" * length},
            {"name": "s", "app": "a" * length},
            {"name": "s", "type": "t" * length},
        ):
            with pytest.raises(Invalid, match="1 to 64"):
                jobyard.subscribe(**terms)
    for field, limit, value_of in (
        ("window", 1_000, int),
        ("most", 1_000, int),
        ("events", 100, ["queued"].__mul__),
    ):

        async def fetch(amount, field=field, value_of=value_of):
            request = compact({"reader": "a", "sequence": 1, field: value_of(amount)}).encode()
            await routes.yard.bus.request(subjects.subscriber(field, "sizes"), request, Fetched)

        await fetch(limit)
        for amount in past(limit):
            with pytest.raises(Invalid, match=f"{field}: .*{limit}"):
                await fetch(amount)


async def test_each_new_list_has_pages_of_1000_and_figures_go_back_720_hours(routes):
    flow = await routes.over_nats.types["keep"].enqueue(size=3)
    lists = [f"/jobs/{flow.id}/steps", f"/jobs/{flow.id}/signals", "/subscribers", "/apps/sizes/tenants"]
    figures = ["/figures/types", "/figures/tenants", "/errors"]
    for field, limit, paths in (("limit", 1_000, lists + figures), ("hours", 720, ["/figures", *figures])):
        for path in paths:
            await routes.yard.get(path, **{field: limit})
            for amount in past(limit):
                status, problem = await routes.yard.call("GET", path, **{field: amount})
                assert (status, f"1 to {limit}" in problem["detail"]) == (400, True), path


async def test_corrected_arguments_have_the_limits_of_any(routes):
    waiting = await routes.over_nats.types["take"].options(delay="1d").enqueue()
    most = 256 * KIB - len('{"value":}')

    async def correct(value):
        return await routes.yard.call(
            "PATCH", f"/jobs/{waiting.id}", compact({"args": {"value": value}}).encode()
        )

    for value, naming in (
        *((sized(n), "256 KiB") for n in past(most)),
        *((nested(n), "64") for n in past(63)),
    ):
        status, problem = await correct(value)
        assert status in (400, 413, 422) and naming in problem["detail"]
    assert (await correct(sized(most)))[0] == 200
    await waiting.start_now()
    assert await waiting.result(30) == digest(sized(most))
