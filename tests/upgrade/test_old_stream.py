"""The events that 0.1.0 kept only in the stream are copied into the event log."""

import asyncio
import json
from itertools import cycle

import pytest

import jobyard
from jobyard.messages.codec import encode
from jobyard.messages.events import STREAM
from jobyard_scheduler.events import old_stream
from jobyard_scheduler.events.stream import ensure_stream
from tests.support import shop
from tests.support.waiting import until


def old_event(number):
    app = "shop" if number % 10 else "blog"
    event = {
        "specversion": "1.0",
        "id": f"{number // 7:032x}-{number % 7:06d}",
        "source": f"/jobyard/{app}",
        "type": "jobyard.job.completed",
        "subject": str(number),
        "time": "2026-12-01T09:00:00.250000Z",
        "datacontenttype": "application/json",
        "traceparent": f"00-{'1' * 32}-{'2' * 16}-01",
        "data": {"id": number, "tenant": 'a "b" %s\n'},
    }
    return f"jobyard.events.{app}.job.echo.completed", event


async def test_a_subscriber_reads_from_the_old_stream_on_into_the_log(bare_yard, monkeypatch):
    yard, jetstream = bare_yard, (await bare_yard.bus.client()).jetstream()
    monkeypatch.setattr(old_stream, "_AT_ONCE", 40)
    await yard.sql("UPDATE jobyard.event_log_state SET old_stream_end = NULL")
    await ensure_stream(jetstream, None)
    for number in range(1, 151):
        subject, event = old_event(number)
        await jetstream.publish(subject, b"not an event" if number == 60 else json.dumps(event).encode())
    await jetstream.add_stream(name="JOBYARD_BOOKMARKS", subjects=["jobyard.bookmarks.*"])
    bookmark = {"position": 2, "stream_created": str((await jetstream.stream_info(STREAM)).created)}
    await jetstream.publish("jobyard.bookmarks.billing", json.dumps(bookmark).encode())
    await jetstream.purge_stream(STREAM, seq=11)
    for number in (70, 150):
        await jetstream.delete_msg(STREAM, number)

    lags = cycle([False, True])

    async def read_as_the_full_stream_drops_more(*args, read=old_stream._read):
        await jetstream.purge_stream(STREAM, seq=14)
        # Every other time, a replica that lags is read.
        return [] if next(lags) else await read(*args)

    monkeypatch.setattr(old_stream, "_read", read_as_the_full_stream_drops_more)

    await asyncio.gather(yard.start_services(), yard.start_scheduler())
    job, heard, told = await shop.echo.enqueue(), [], []
    async with (
        jobyard.subscribe("billing", start="now", on_expired=told.append) as events,
        asyncio.timeout(30),
    ):
        async for event in events:
            if event.type == "jobyard.job.queued":
                break
            heard.append(json.loads(encode(event)))
    kept = [number for number in range(14, 150) if number not in (60, 70)]
    assert heard == [old_event(number)[1] | {"position": str(number)} for number in kept]
    assert (sum(each.count for each in told), event.data["id"], event.position) == (11, job.id, "151")


@pytest.mark.parametrize("later_events", [0, 12])
async def test_events_that_a_wipe_takes_before_they_are_copied_count_as_expired(bare_yard, later_events):
    yard, jetstream = bare_yard, (await bare_yard.bus.client()).jetstream()
    await yard.sql("UPDATE jobyard.event_log_state SET old_stream_end = 10, published = 10")
    await ensure_stream(jetstream, None)
    for number in range(11, 11 + later_events):
        await jetstream.publish(old_event(number)[0], b'{"time":"09:00:00Z","position":"%d"}' % number)
    await yard.start_scheduler()
    await until(lambda: yard.sql("SELECT old_stream_copied = 10 FROM jobyard.event_log_state"))
    assert await yard.sql("SELECT expired FROM jobyard.event_log_state") == 10
