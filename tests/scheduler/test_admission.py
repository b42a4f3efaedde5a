import asyncio
import json

import pytest

from jobyard import App, Invalid
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin
from tests.support import shop

ORIGIN = Origin(caller="nats:test", started_by="nats:test")


def send(yard, *types, key="key", **options):
    request = Enqueue(
        origin=ORIGIN, key=key, jobs=[NewJob(app="shop", type=name, **options) for name in types]
    )
    return yard.bus.request(subjects.scheduler("shop", "enqueue"), encode(request), Accepted)


async def test_a_request_that_is_sent_again_gets_the_same_jobs(yard):
    answers = [
        *await asyncio.gather(send(yard, "echo", "add"), send(yard, "echo", "add")),
        await send(yard, "echo", "add"),
    ]
    assert answers == [Accepted(answers[0].ids, [])] * 3
    assert await yard.sql("SELECT count(*) FROM jobyard.jobs") == 2


async def test_an_unknown_name_is_refused_with_the_nearest_and_nothing_of_its_batch_is_stored(yard):
    with pytest.raises(Invalid, match=r'jobs\[1\]: unknown type "ad": the nearest is "add"'):
        await send(yard, "echo", "ad")
    stranger = App("shpo")
    yard.push_async_callback(stranger.close)
    with pytest.raises(Invalid, match='unknown app "shpo": the nearest is "shop"'):
        await stranger.job(shop.echo.handler).enqueue()
    assert await yard.sql("SELECT count(*) FROM jobyard.jobs") == 0


async def test_malformed_messages_get_an_error_and_stop_nothing(yard):
    client = await yard.bus.client()
    deep = b'{"origin":{"caller":"a:b","started_by":"a:b"},"key":"k","jobs":[{"args":%b}]}' % (b"[" * 200_000)
    bodies = [b"", b"{", b"\xff\xfe", b"[]", b"null", b'{"nonsense": 1}', deep]
    requests = [subjects.scheduler("shop", verb) for verb in ("enqueue", "command", "offer")]
    requests += [subjects.client("shop", verb) for verb in ("enqueue", "command", "lookup", "select")]
    requests += [subjects.settings("system", verb) for verb in ("declare", "create_token", "revoke_token")]
    for body in bodies:
        for subject in requests:
            error = json.loads((await client.request(subject, body, timeout=10)).data)["error"]
            assert error["code"] in ("invalid", "too_large")
            assert "see its log" not in error["message"]
        for subject in (*requests, subjects.heartbeats("shop"), subjects.wake("shop"), subjects.wake("*x")):
            await client.publish(subject, body)
    await shop.echo.enqueue()
    assert await yard.sql("SELECT count(*) FROM jobyard.jobs") == 1


async def test_an_entry_that_breaks_a_turn_fails_alone_and_stays_out_of_the_log(yard, caplog):
    yard.expects_faults = True
    # Every turn reads the migrations first, so none holds a partition while this takes the whole table.
    await (await yard.connect()).execute(
        "LOCK TABLE jobyard.migrations; ALTER TABLE jobyard.jobs ADD CHECK (tenant <> 'poison')"
    )
    tenants = ["good"] * 10 + ["poison"] + ["good"] * 10
    sent = [shop.echo.options(tenant=tenant).enqueue("secret-argument") for tenant in tenants]
    answers = await asyncio.gather(*sent, return_exceptions=True)
    assert [isinstance(answer, Invalid) for answer in answers] == [tenant == "poison" for tenant in tenants]
    assert len(await (await yard.puppet()).claim()) == 20
    assert "CheckViolationError" in caplog.text
    assert "secret-argument" not in caplog.text
