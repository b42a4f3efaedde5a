import asyncio
import shutil
import sys
from contextlib import asynccontextmanager
from datetime import timedelta
from itertools import count

import psutil
import pytest

from jobyard.errors import Invalid, Unauthorized
from jobyard.messages.codec import encode
from jobyard.messages.events import STREAM
from jobyard.messages.outbox import PendingEvent
from jobyard.subscription import Expired, reader, subscribe
from jobyard_overview.events import progress
from tests.support.event_log import expire_all, lose_events_after
from tests.support.waiting import until
from tests.support.yard import ALL_PUBLISHED


class Stream:
    """The events as a turn and an operator see them. An event's subject is its number."""

    def __init__(self, yard):
        self.yard, self.server = yard, yard.nats
        self._numbers = count(1)

    async def publish(self, times=1, *, app="shop", kind="job", name="invoice", event="completed", data=None):
        numbers = [next(self._numbers) for _ in range(times)]
        events = encode([PendingEvent(kind, name, event, str(number), data or {}) for number in numbers])
        await self.yard.sql(
            "INSERT INTO jobyard.outbox (app, at, events) VALUES ($1, now(), $2)", app, events
        )
        # Any turn with events wakes the recorder, and else it looks once a second.
        self.yard.scheduler.service.has_events.set()
        await until(lambda: self.yard.sql(ALL_PUBLISHED))
        return numbers

    async def passed(self, name="billing"):
        """Whether the subscriber has dealt with the whole log."""
        listed = (await self.yard.get("/subscribers"))["items"]
        return [each["behind"] for each in listed if each["name"] == name] == [0]

    async def restart(self, meanwhile=lambda data: None):
        connections = self.yard.bus.connections
        await asyncio.to_thread(self.server.kill)
        meanwhile(self.server.directory / "data")
        await asyncio.to_thread(self.server.start)
        await until(lambda: self.yard.bus.connections > connections)


class Subscriber:
    def __init__(self):
        self.seen, self.told = [], []

    async def gets(self, expected):
        await until(lambda: len(self.seen) >= len(expected))
        assert self.seen == expected


@asynccontextmanager
async def subscriber(name="billing", body=None, **options):
    record = Subscriber()

    async def loop():
        async for event in subscription:
            record.seen.append(int(event.subject))
            if body:
                await body(event)

    async with subscribe(name, on_expired=record.told.append, **options) as subscription:
        task = asyncio.create_task(loop())
        try:
            yield record
        finally:
            task.cancel()
            await asyncio.wait([task])
    assert task.cancelled(), task.exception()


async def catch_up(stream, **options):
    async with subscriber(**options) as billing:
        await until(stream.passed)
    return billing


@pytest.fixture
async def stream(bare_yard):
    await bare_yard.sql("INSERT INTO jobyard.apps VALUES ('shop'), ('blog')")
    bare_yard.settings, bare_yard.scheduler, bare_yard.api = await asyncio.gather(
        bare_yard.start_settings(), bare_yard.start_scheduler(), bare_yard.start_api()
    )
    return Stream(bare_yard)


def hold_for(monkeypatch, seconds):
    monkeypatch.setattr(reader, "HOLD_SECONDS", seconds)
    monkeypatch.setattr(progress, "HOLD", timedelta(seconds=seconds))


async def test_a_new_name_starts_from_the_oldest_kept_event(stream):
    await stream.publish(3)
    await expire_all(stream.yard)
    kept = await stream.publish(3)
    billing = await catch_up(stream)
    assert (billing.seen, billing.told) == (kept, [])


async def test_start_now_skips_only_what_came_before_the_name_existed(stream):
    await stream.publish(3)
    assert (await catch_up(stream, start="now")).seen == []
    missed = await stream.publish(2)
    assert (await catch_up(stream, start="now")).seen == missed


def lose_the_tail(data):
    """As when the machine fails before NATS has synced."""
    block = max(next(data.rglob(STREAM)).rglob("*.blk"))
    block.write_bytes(block.read_bytes()[: block.stat().st_size // 4])


@pytest.mark.parametrize("mishap", ["overflows", "is wiped", "loses its tail"])
async def test_a_subscriber_gets_every_event_once_whatever_happens_to_the_stream(stream, mishap):
    async def strike():
        if mishap == "overflows":
            jetstream = (await stream.yard.bus.client()).jetstream()
            await jetstream.update_stream((await jetstream.stream_info(STREAM)).config.evolve(max_msgs=2))
        else:
            await stream.restart(shutil.rmtree if mishap == "is wiped" else lose_the_tail)

    await stream.publish(20)
    await catch_up(stream)
    async with subscriber("audit", start="now") as stays:
        await until(lambda: stream.passed("audit"))
        missed = await stream.publish(5)
        await until(lambda: stream.passed("audit"))
        await strike()
        missed += await stream.publish(5)
        await stays.gets(missed)
    away = await catch_up(stream, start="now")
    assert (away.seen, away.told, stays.told) == (missed, [], [])


async def test_a_backlog_of_many_rows_and_large_events_comes_whole_and_in_order(stream):
    published = await stream.publish(2_500)
    await stream.publish(20_000, event="queued")
    published += await stream.publish(100, data={"labels": "x" * 30_000})
    assert (await catch_up(stream, events="completed")).seen == published


async def test_a_subscriber_misses_nothing_when_a_failover_gives_out_positions_again(stream):
    later = []

    async def fail_over(event):
        if event.subject == "2":
            await lose_events_after(stream.yard, 1)
            later.extend(await stream.publish(2))

    await stream.publish()
    await stream.publish()
    async with subscriber(body=fail_over) as billing:
        await billing.gets([1, 2, 3, 4])


async def test_a_subscriber_outlasts_the_overview_api(stream):
    async def restart_the_api(event):
        if event.subject == "2":
            await stream.yard.api.stop()
            restarting.append(asyncio.create_task(stream.yard.start_api()))

    published, restarting = await stream.publish(4), []
    async with subscriber(body=restart_the_api) as billing:
        await billing.gets(published)
    await restarting[0]


async def test_one_name_shares_events_in_order_and_another_gets_them_all(stream):
    order, published = [], []

    async def note(event):
        order.append(int(event.subject))
        await asyncio.sleep(0.002)

    async def both_have_had_some():
        """The one that is at work goes on for as long as there are events."""
        published.extend(await stream.publish(40))
        await until(stream.passed)
        return one.seen and two.seen

    async with subscriber(body=note) as one, subscriber(body=note) as two, subscriber("audit") as audit:
        await until(stream.passed)
        await until(both_have_had_some)
        await audit.gets(published)
    assert order == published
    assert one.told == two.told == []


@pytest.mark.parametrize("leave", ["raise", "break"])
async def test_leaving_the_loop_hands_the_event_back_at_once(stream, monkeypatch, leave):
    hold_for(monkeypatch, 600)
    await stream.publish(3)
    kept = subscribe("billing")
    try:
        async for event in kept:
            if event.subject == "2" and leave == "break":
                break
            if event.subject == "2":
                raise ZeroDivisionError
    except ZeroDivisionError:
        pass
    assert (await catch_up(stream)).seen == [2, 3]


PROGRAM = """
import asyncio, os, sys
from jobyard.subscription import subscribe

async def main():
    async for event in subscribe("billing"):
        if event.subject == "2":
            {leave}

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("leave", "silence", "status"), [("os.kill(os.getpid(), 9)", 1, -9), ("return", 600, 0)]
)
async def test_the_event_of_a_process_that_ends_comes_again_before_later_ones(
    stream, monkeypatch, leave, silence, status
):
    hold_for(monkeypatch, silence)
    await stream.publish(4)
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PROGRAM.format(leave=leave), stderr=asyncio.subprocess.PIPE
    )
    _, complaints = await process.communicate()
    assert (process.returncode, complaints) == (status, b"")
    assert (await catch_up(stream)).seen == [2, 3, 4]


async def test_a_slow_body_keeps_its_event_from_a_peer(stream, monkeypatch):
    hold_for(monkeypatch, 2)

    async def outlast_the_silence(event):
        if event.subject == "1":
            await asyncio.sleep(3.5)

    await stream.publish(2)
    async with subscriber(body=outlast_the_silence) as one, subscriber(body=outlast_the_silence) as two:
        await until(stream.passed)
    assert sorted(one.seen + two.seen) == [1, 2]


async def test_a_window_lets_peers_work_at_once(stream):
    together = asyncio.Barrier(2)

    async def meet(_):
        await together.wait()

    await stream.publish(2)
    async with subscriber(body=meet, window=10) as one, subscriber(body=meet, window=10) as two:
        await until(stream.passed)
    assert sorted(one.seen + two.seen) == [1, 2]


async def test_leaving_hands_back_a_whole_window(stream, monkeypatch):
    hold_for(monkeypatch, 600)
    published = await stream.publish(200)
    async with subscribe("billing", window=50) as events:
        async for event in events:
            if event.subject == "100":
                break
    assert sorted((await catch_up(stream, window=50)).seen) == published[99:]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"app": "blog"}, [3]),
        ({"type": "invoice"}, [1, 2, 3, 5]),
        ({"events": "failed"}, [2]),
        ({"app": "shop", "events": ["completed", "due"]}, [1, 4, 5]),
    ],
)
async def test_filters_choose_the_events(stream, options, expected):
    await stream.publish()
    await stream.publish(event="failed")
    await stream.publish(app="blog")
    await stream.publish(name="refund")
    await stream.publish(kind="task", event="due")
    await stream.publish(kind="queue", event="blocked")
    assert (await catch_up(stream, **options)).seen == expected


async def test_a_changed_filter_takes_effect_from_the_same_place(stream):
    await stream.publish(event="failed")
    await stream.publish()
    assert (await catch_up(stream, events=["completed"])).seen == [2]
    await stream.publish(event="failed")
    await stream.publish()
    await stream.publish(event="failed")
    assert (await catch_up(stream, events=["failed"])).seen == [3, 5]
    later = [*await stream.publish(), *await stream.publish(event="failed")]
    assert (await catch_up(stream, window=5)).seen == later


async def test_a_deploy_that_changes_the_filter_loses_no_event_and_can_be_rolled_back(stream):
    async def filters():
        return [each["events"] for each in (await stream.yard.get("/subscribers"))["items"]]

    async def has_changed():
        return await filters() == [["completed", "failed"]]

    before = await stream.publish(2)
    async with subscriber(events=["completed"]) as old:
        await until(stream.passed)
        async with subscriber(events=["failed", "completed"]) as new:
            await until(has_changed)
            during = [(await stream.publish(event=event))[0] for event in ("failed", "completed") * 5]
            await new.gets(during)
            await until(stream.passed)
        await old.gets(before + await stream.publish())
    assert await filters() == [["completed"]]


async def test_a_subscriber_says_once_why_it_may_get_nothing(stream, caplog):
    async with subscriber(app="shpo"):
        await until(lambda: 'there is no app "shpo"' in caplog.text)
        async with subscriber(app="shop", type="invoce"):
            await until(lambda: 'there is no job type or task "invoce"' in caplog.text)
            await until(lambda: "stands by" in caplog.text)
            await stream.publish()
            await until(stream.passed)
    assert sum(each.name == "jobyard.subscription" for each in caplog.records) == 3


async def test_an_admin_sees_how_far_behind_a_name_is_and_can_forget_it(stream):
    yard = stream.yard
    await catch_up(stream, app="shop", events="failed")
    await stream.publish(3)
    [listed] = (await yard.get("/subscribers"))["items"]
    assert listed.pop("waiting_since")
    assert listed == {"name": "billing", "app": "shop", "type": None, "events": ["failed"], "behind": 3}
    limited = (await yard.ok("POST", "/tokens", {"name": "a", "role": "admin", "apps": ["shop"]}))["token"]
    assert (await yard.call("DELETE", "/subscribers/billing", token=limited))[0] == 403
    assert (await yard.command("subscribers", "forget", "billing"))[0] == 0
    assert (await yard.call("DELETE", "/subscribers/billing"))[0] == 404
    assert (await yard.get("/audit", kind="subscriber"))["items"][0]["name"] == "billing"
    assert (await catch_up(stream, start="now")).seen == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": ["complete"]}, 'unknown event "complete": the nearest is "completed"'),
        ({"events": ["succeeded"]}, 'unknown event "succeeded": use one of .*completed'),
        ({"events": []}, "events is empty"),
        ({"name": "bill.ing"}, "subscriber name"),
        ({"app": "*"}, "app name"),
        ({"type": ""}, "type name"),
        ({"start": "newest"}, '"oldest" or "now"'),
        ({"window": 0}, "from 1 to 1000"),
        ({"on_expired": "log"}, "on_expired cannot be called"),
    ],
)
def test_wrong_options_are_refused_at_the_call(options, message):
    with pytest.raises(Invalid, match=message):
        subscribe(**{"name": "billing", **options})


async def test_a_missing_address_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv("JOBYARD_NATS_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Invalid, match="JOBYARD_NATS_URL"):
        await anext(subscribe("billing"))


async def test_wrong_credentials_are_refused_and_not_waited_out(stream, monkeypatch):
    monkeypatch.setenv("JOBYARD_NATS_URL", stream.server.url.replace("@", "x@"))
    with pytest.raises(Unauthorized):
        await anext(subscribe("billing"))


async def test_a_subscriber_that_was_away_is_told_once_of_expired_events(stream, caplog):
    await stream.publish(2)
    await catch_up(stream)
    await stream.publish(3)
    await expire_all(stream.yard)
    kept = await stream.publish(2)
    billing = await catch_up(stream)
    assert (billing.seen, billing.told) == (kept, [Expired("billing", 3)])
    assert 'subscriber "billing" may have missed events' in caplog.text
    assert (await catch_up(stream)).told == []


async def test_deleting_only_what_it_had_passed_raises_no_alarm(stream):
    await stream.publish(2)
    await stream.publish(3, app="blog")
    await catch_up(stream, app="shop")
    await expire_all(stream.yard)
    kept = await stream.publish()
    billing = await catch_up(stream, app="shop")
    assert (billing.seen, billing.told) == (kept, [])


async def test_a_handed_back_event_that_expires_counts_as_missed(stream):
    await stream.publish()
    async with subscribe("billing") as events:
        await anext(events)
    await expire_all(stream.yard)
    assert (await catch_up(stream)).told == [Expired("billing", 1)]


async def test_a_callback_that_raises_ends_the_loop_and_is_told_again(stream):
    async def reconcile(_):
        raise TimeoutError("the ledger did not answer")

    await catch_up(stream)
    await stream.publish()
    await expire_all(stream.yard)
    with pytest.raises(TimeoutError, match="ledger"):
        await anext(subscribe("billing", on_expired=reconcile))
    assert (await catch_up(stream)).told == [Expired("billing", 1)]


async def test_closing_ends_a_waiting_loop(stream):
    events = subscribe("billing")

    async def collect():
        return [event async for event in events]

    loop = asyncio.create_task(collect())
    await until(stream.passed)
    await events.aclose()
    assert await loop == []


@pytest.mark.parametrize("leave", ["break", "cancel", "cancel during an outage"])
async def test_it_leaves_no_task_or_connection_behind(stream, leave):
    def links():
        port = stream.server.access.port
        own = [link for link in psutil.net_connections() if link.pid == psutil.Process().pid]
        return [link for link in own if link.raddr and link.raddr.port == port]

    def subscribers_tasks():
        # The task that closes an abandoned generator has no name.
        names = [getattr(task.get_coro(), "__qualname__", "") for task in asyncio.all_tasks()]
        return sum(name.startswith(("Reader.", "Bus._keep_connected")) for name in names)

    async def loop():
        async for _ in subscribe("billing", events="completed"):
            break

    await stream.publish(event="queued")
    tasks, connections = subscribers_tasks(), links()
    task = asyncio.create_task(loop())
    await until(stream.passed)
    if leave == "break":
        await stream.publish()
    elif leave == "cancel":
        task.cancel()
    else:
        await asyncio.to_thread(stream.server.kill)
        task.cancel()
    await asyncio.wait([task])
    await until(lambda: subscribers_tasks() == tasks and len(links()) <= len(connections), timeout=5)
