import shutil

from msgspec import Raw

from jobyard.messages.codec import decode, encode
from jobyard.messages.events import STREAM, Event
from jobyard.messages.outbox import PendingEvent
from jobyard_scheduler.events.relay import waves
from jobyard_server.event_log import Batch, packed
from tests.support import shop
from tests.support.waiting import until


async def test_each_change_of_state_is_a_cloud_event_without_arguments_or_results(yard):
    await yard.executor()
    job = await shop.echo.options(tenant="a.b *", labels={"batch": "7"}).enqueue("secret")
    await job.result(30)
    events = await yard.events("jobyard.events.shop.job.echo.*")
    assert [event["type"] for event in events] == [
        f"jobyard.job.{name}" for name in ("queued", "started", "completed")
    ]
    assert len({decode(encode(event), Event).id for event in events}) == 3
    assert (events[2]["specversion"], events[2]["subject"]) == ("1.0", str(job.id))
    assert events[2]["data"] == {
        "id": job.id,
        "app": "shop",
        "type": "echo",
        "state": "completed",
        "attempt": 1,
        "sequence": 3,
        "tenant": "a.b *",
        "labels": {"batch": "7"},
    }


async def test_each_final_state_has_its_event_with_the_reason_task_and_lane(yard):
    await yard.ok("POST", "/apps/shop/tasks", {"name": "nightly", "type": "send"})
    server = await yard.puppet()
    for outcome in ("timeout", "skip", "fail"):
        await yard.ok("POST", "/apps/shop/tasks/nightly/run")
        await server.run(outcome)
    await (await shop.send.options(key="k").enqueue()).cancel()
    found = [
        [event["type"], *(event["data"].get(name) for name in ("reason", "task", "queue", "key"))]
        for event in await yard.events("jobyard.events.shop.job.send.*")
        if event["data"]["state"] not in ("waiting", "running")
    ]
    assert found == [
        ["jobyard.job.timed_out", "timeout", "nightly", "mail", None],
        ["jobyard.job.skipped", "not_open", "nightly", "mail", None],
        ["jobyard.job.failed", "error", "nightly", "mail", None],
        ["jobyard.job.canceled", "canceled", None, "mail", "k"],
    ]


async def test_the_stream_is_made_again_and_no_job_is_lost_when_the_nats_data_is(yard):
    job = await shop.echo.enqueue()
    await yard.events()
    yard.nats.kill()
    shutil.rmtree(next((yard.folder / "nats").rglob(STREAM)))
    by_sql = await yard.sql("SELECT jobyard.enqueue('shop', 'echo')")
    yard.nats.start()
    await yard.executor()
    await yard.wait(by_sql, "completed")
    assert await yard.event_names(job) == ["started", "completed"]
    assert await yard.event_names(by_sql) == ["queued", "started", "completed"]


async def test_events_that_jetstream_refuses_wait_in_the_log_and_keep_their_order(yard, caplog):
    await shop.echo.enqueue()
    await yard.events()
    jetstream = (await yard.bus.client()).jetstream()
    config = (await jetstream.stream_info(STREAM)).config
    await jetstream.update_stream(config.evolve(max_msgs=6, discard="new"))
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(9))
    server = await yard.puppet()
    await server.finish(*await server.claim())
    assert (await yard.get("/overview"))["last_24h"]["completed"] == 10
    await until(lambda: "events are not published" in caplog.text)
    await jetstream.update_stream(config)
    sequences = {}
    for event in await yard.events():
        sequences.setdefault(event["subject"], []).append(event["data"]["sequence"])
    assert list(sequences.values()) == [[1, 2, 3]] * 10


def test_no_wave_holds_two_events_of_one_job():
    events = [Raw(encode(PendingEvent("job", "echo", "queued", subject, {}))) for subject in "1231244"]
    rows = packed("shop", [Batch("0" * 32, "2030-01-31T09:00:00Z", 0, events)], after=0)
    bodies = [[frame.split(b"\r\n")[-2] for frame in wave] for wave in waves(rows, 0, "inbox")]
    found = [[decode(body, Event).subject for body in wave] for wave in bodies]
    assert found == [["1", "2", "3"], ["1", "2", "4"], ["4"]]
