import asyncio
import shutil
import sys
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from itertools import count

import psutil
import pytest
from nats.js.errors import NotFoundError

from jobyard.bus import Bus
from jobyard.errors import Invalid, Unauthorized
from jobyard.messages.codec import encode
from jobyard.messages.events import STREAM, Event, event_subject
from jobyard.streams import ensure_stream
from jobyard.subscription import Expired, deliveries, subscribe
from jobyard.subscription.bookmark import Bookmark
from jobyard.subscription.place import Place
from jobyard.subscription.terms import Filter, Terms
from jobyard_cli.dev.nats import LocalNats
from tests.support.waiting import until


class Stream:
    """The events' stream as a publisher and an operator see it. An event's id is its number."""

    def __init__(self, server, bus):
        self.server, self.bus = server, bus
        self._numbers = count(1)

    async def jetstream(self):
        return (await self.bus.client()).jetstream()

    async def publish(self, times=1, *, app="shop", kind="job", name="invoice", event="completed"):
        jetstream = await self.jetstream()
        await ensure_stream(jetstream)
        numbers = [next(self._numbers) for _ in range(times)]
        for number in numbers:
            body = Event(
                id=str(number),
                source=f"/{app}",
                type=f"jobyard.{kind}.{event}",
                subject="1",
                time=datetime.now(UTC),
                data={},
            )
            await jetstream.publish(event_subject(app, kind, name, event), encode(body))
        return numbers

    async def limit(self, **limits):
        jetstream = await self.jetstream()
        await jetstream.update_stream((await jetstream.stream_info(STREAM)).config.evolve(**limits))

    async def state(self):
        return (await (await self.jetstream()).stream_info(STREAM)).state

    async def consumer(self):
        return await (await self.jetstream()).consumer_info(STREAM, "billing")

    async def purge(self):
        await (await self.jetstream()).purge_stream(STREAM)

    async def passed(self):
        """Whether the subscriber has dealt with the whole stream."""
        bookmark = Bookmark(self.bus, "billing")
        if not await bookmark.read(await self.jetstream()):
            return False
        try:
            settled = not (await self.consumer()).num_ack_pending
        except NotFoundError:
            return False
        return settled and bookmark.position == (await self.state()).last_seq

    async def waiting(self, subscribers):
        return (await self.consumer()).num_waiting == subscribers

    async def restart(self, *, crash=False, wipe=False):
        connections = self.bus.connections
        await asyncio.to_thread(self.server.kill if crash else self.server.stop)
        if wipe:
            shutil.rmtree(self.server.directory / "data")
        await asyncio.to_thread(self.server.start)
        await until(lambda: self.bus.connections > connections)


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
            record.seen.append(int(event.id))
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
async def stream(tmp_path, monkeypatch):
    monkeypatch.setattr(deliveries, "WAIT_SECONDS", 0.3)
    monkeypatch.setattr(deliveries, "BRIEF_SECONDS", 0.02)
    with LocalNats(tmp_path / "nats") as server:
        monkeypatch.setenv("JOBYARD_NATS_URL", server.url)
        async with Bus(server.url, "test") as bus:
            stream = Stream(server, bus)
            await ensure_stream(await stream.jetstream())
            yield stream


async def test_a_new_name_starts_from_the_oldest_kept_event(stream):
    await stream.publish(3)
    await stream.purge()
    kept = await stream.publish(3)
    billing = await catch_up(stream)
    assert (billing.seen, billing.told) == (kept, [])


async def test_start_now_skips_only_what_came_before_the_name_existed(stream):
    await stream.publish(3)
    assert (await catch_up(stream, start="now")).seen == []
    missed = await stream.publish(2)
    await stream.restart()
    assert (await catch_up(stream, start="now")).seen == missed


async def test_a_subscriber_that_was_away_gets_what_it_missed(stream):
    await stream.publish(2)
    await catch_up(stream)
    missed = await stream.publish(3)
    assert (await catch_up(stream)).seen == missed


async def test_one_name_shares_events_in_order_and_another_gets_them_all(stream):
    order, published = [], []

    async def note(event):
        order.append(int(event.id))
        await asyncio.sleep(0.002)

    async def both_have_had_some():
        """One may take a whole lot while the other is between two pulls."""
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
    monkeypatch.setattr(deliveries, "SILENCE_SECONDS", 600)
    await stream.publish(3)
    kept = subscribe("billing")
    try:
        async for event in kept:
            if event.id == "2" and leave == "break":
                break
            if event.id == "2":
                raise ZeroDivisionError
    except ZeroDivisionError:
        pass
    assert (await catch_up(stream)).seen == [2, 3]


PROGRAM = """
import asyncio, os, sys
from jobyard.subscription import deliveries, subscribe

async def main():
    async for event in subscribe("billing"):
        if event.id == "2":
            {leave}

deliveries.SILENCE_SECONDS = {silence}
asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("leave", "silence", "status"), [("os.kill(os.getpid(), 9)", 4, -9), ("return", 600, 0)]
)
async def test_the_event_of_a_process_that_ends_comes_again_before_later_ones(
    stream, monkeypatch, leave, silence, status
):
    monkeypatch.setattr(deliveries, "SILENCE_SECONDS", silence)
    await stream.publish(4)
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PROGRAM.format(leave=leave, silence=silence), stderr=asyncio.subprocess.PIPE
    )
    _, complaints = await process.communicate()
    assert (process.returncode, complaints) == (status, b"")
    assert (await catch_up(stream)).seen == [2, 3, 4]


async def test_a_slow_body_keeps_its_event_from_a_peer(stream):
    async def outlast_the_silence(event):
        if event.id == "1":
            await asyncio.sleep(deliveries.SILENCE_SECONDS + 1.5)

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
    monkeypatch.setattr(deliveries, "SILENCE_SECONDS", 600)
    published = await stream.publish(200)
    async with subscribe("billing", window=50) as events:
        async for event in events:
            if event.id == "100":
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


async def test_a_deploy_may_change_the_filter_while_the_old_subscriber_runs(stream):
    async def changed():
        # The consumer is made anew, so for a moment there is none.
        with suppress(NotFoundError):
            subject = (await stream.consumer()).config.filter_subject
            return subject.endswith("failed") and await stream.passed()

    await stream.publish(2)
    async with subscriber(events=["completed"]) as old:
        await until(stream.passed)
        async with subscriber(events=["failed"]) as new:
            await until(changed)
            await until(lambda: stream.waiting(2))
            assert await changed()
    assert (old.seen, old.told, new.seen, new.told) == ([1, 2], [], [], [])


async def test_a_pull_that_ends_without_a_word_keeps_the_part_of_its_batch_that_came(stream, monkeypatch):
    class Unanswered(deliveries.Deliveries):
        async def _receive(self, message):
            if message.reply:
                await super()._receive(message)

    monkeypatch.setattr(deliveries, "BRIEF_SECONDS", 1)
    await stream.publish(3)
    terms, jetstream = Terms("billing", Filter(None, None, None), "oldest", 10), await stream.jetstream()
    await Place(terms, Bookmark(stream.bus, "billing"), None).take(jetstream)
    puller = Unanswered(stream.bus, "billing", terms.window)
    await puller.listen()
    await puller.pull(patient=False)
    await puller.acknowledge_first()
    # It has been told of two more, and asks for both.
    await jetstream.delete_msg(STREAM, 3)
    await puller.pull(patient=False)
    assert [message.metadata.sequence.stream for message in puller.held] == [2]


async def test_an_old_subscriber_that_makes_the_consumer_again_costs_the_new_one_no_event(stream):
    undone, jetstream = asyncio.Event(), await stream.jetstream()
    terms = Terms("billing", Filter.checked(None, None, "completed"), "oldest", 1)
    old = Place(terms, Bookmark(stream.bus, "billing"), None)
    await old.take(jetstream)
    await stream.publish(event="failed")
    async with subscriber(events=["completed", "failed"], body=lambda _: undone.wait()) as new:
        await until(lambda: new.seen)
        await jetstream.delete_consumer(STREAM, "billing")
        await old.take(jetstream)
        await stream.publish(event="failed")
        await stream.publish()
        undone.set()
        await until(lambda: set(new.seen) == {1, 2, 3})
        await old.keep_filter(jetstream, has_backlog=False)
        assert (await stream.consumer()).config.filter_subject == event_subject()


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


@pytest.mark.parametrize("payload", [b"", b"{", b"\xff", b'{"id": 1}', b"[" * 100_000], ids=range(5))
async def test_a_malformed_message_is_skipped_with_a_warning(stream, caplog, payload):
    await (await stream.jetstream()).publish(event_subject("shop", "job", "invoice", "completed"), payload)
    published = await stream.publish()
    assert (await catch_up(stream)).seen == published
    assert "skips message 1" in caplog.text


@pytest.mark.parametrize("crash", [False, True])
async def test_it_goes_on_after_nats_restarts(stream, crash):
    async with subscriber() as billing:
        before = await stream.publish(2)
        await until(stream.passed)
        await stream.restart(crash=crash)
        after = await stream.publish(2)
        await until(lambda: after[-1] in billing.seen)
    # A crash may lose the last acknowledgements.
    assert (list(dict.fromkeys(billing.seen)) if crash else billing.seen) == before + after
    assert billing.told == []


@pytest.mark.parametrize("wiped", ["stream", "everything"])
async def test_it_goes_on_after_a_wipe_and_says_so(stream, wiped):
    async with subscriber(start="now") as billing:
        await until(stream.passed)
        before = await stream.publish(3)
        await until(stream.passed)
        if wiped == "stream":
            await (await stream.jetstream()).delete_stream(STREAM)
        else:
            await stream.restart(wipe=True)
        await billing.gets(before + await stream.publish(2))
    assert billing.told == [Expired("billing", None)]


async def test_a_subscriber_that_was_away_hears_of_a_deleted_stream(stream):
    await stream.publish(3)
    await catch_up(stream)
    await (await stream.jetstream()).delete_stream(STREAM)
    published = await stream.publish()
    billing = await catch_up(stream, start="now")
    assert (billing.seen, billing.told) == (published, [Expired("billing", None)])


async def test_a_deleted_consumer_is_made_again_at_its_place(stream):
    await stream.publish(2)
    await catch_up(stream)
    missed = await stream.publish(2)
    await stream.restart()
    await (await stream.jetstream()).delete_consumer(STREAM, "billing")
    billing = await catch_up(stream)
    assert (billing.seen, billing.told) == (missed, [])


async def drop_all(stream, cause):
    if cause == "purge":
        await stream.purge()
        return
    await stream.limit(**({"max_age": 0.1, "duplicate_window": 0.1} if cause == "age" else {"max_bytes": 1}))

    async def empty():
        return not (await stream.state()).messages

    await until(empty)
    await stream.limit(max_age=3600, max_bytes=-1)


@pytest.mark.parametrize("cause", ["age", "size", "purge"])
async def test_a_subscriber_that_was_away_is_told_once_of_expired_events(stream, caplog, cause):
    await stream.publish(2)
    await catch_up(stream)
    await stream.publish(3)
    await drop_all(stream, cause)
    kept = await stream.publish(2)
    billing = await catch_up(stream)
    assert (billing.seen, billing.told) == (kept, [Expired("billing", 3)])
    assert 'subscriber "billing" may have missed events' in caplog.text
    assert (await catch_up(stream)).told == []


@pytest.mark.parametrize("cause", ["age", "size", "purge"])
async def test_dropping_only_what_it_had_passed_raises_no_alarm(stream, cause):
    await stream.publish(2)
    await stream.publish(3, app="blog")
    await catch_up(stream, app="shop")
    await drop_all(stream, cause)
    kept = await stream.publish()
    billing = await catch_up(stream, app="shop")
    assert (billing.seen, billing.told) == (kept, [])


async def test_a_handed_back_event_that_expires_counts_as_missed(stream):
    await stream.publish(2, app="blog")
    await stream.publish()
    async with subscribe("billing", app="shop") as events:
        await anext(events)
    await stream.purge()
    assert (await catch_up(stream, app="shop")).told == [Expired("billing", 1)]


async def test_a_subscriber_that_the_size_cap_overtakes_is_told(stream):
    async def fall_behind(event):
        if event.id == "1":
            await stream.publish(10)

    await stream.limit(max_msgs=3)
    await stream.publish()
    async with subscriber(body=fall_behind) as billing:
        await billing.gets([1, 9, 10, 11])
    assert billing.told == [Expired("billing", 7)]


async def test_a_waiting_subscriber_is_not_alarmed_when_other_events_are_dropped(stream, monkeypatch):
    # It counts as having been away if a wait takes half as long again.
    monkeypatch.setattr(deliveries, "WAIT_SECONDS", 6)
    await stream.limit(max_msgs=2)
    await stream.publish(app="blog")
    async with subscriber(app="shop") as billing:
        await until(stream.passed)
        await stream.publish(10, app="blog")
        await until(stream.passed)
    assert billing.told == []


async def test_a_callback_that_raises_ends_the_loop_and_is_told_again(stream):
    async def reconcile(_):
        raise TimeoutError("the ledger did not answer")

    await catch_up(stream)
    await stream.publish()
    await stream.purge()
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
        return [link for link in psutil.Process().net_connections() if link.raddr]

    async def loop():
        async for _ in subscribe("billing"):
            break

    await stream.state()
    tasks, connections = asyncio.all_tasks(), links()
    task = asyncio.create_task(loop())
    await until(stream.passed)
    if leave == "break":
        await stream.publish()
    elif leave == "cancel":
        task.cancel()
    else:
        await stream.bus.close()
        await asyncio.to_thread(stream.server.kill)
        task.cancel()
    await asyncio.wait([task])
    await until(lambda: asyncio.all_tasks() <= tasks and len(links()) <= len(connections), timeout=5)
