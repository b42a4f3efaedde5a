import asyncio
import subprocess
import sys
import time
from collections.abc import Coroutine
from datetime import UTC, datetime
from itertools import count
from uuid import uuid4

import psycopg
import pytest
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from jobyard import App, Conflict, Invalid, JobFailed, NotFound, TooLarge, Unauthorized, Unavailable
from jobyard.bus import Bus
from jobyard.client.batches import enqueue_all
from jobyard.messages.codec import encode
from jobyard.messages.replies import Reply
from tests.support import shop
from tests.support.processes import ROOT
from tests.support.proxy import Proxy

VALUE = "100% :a $1 \0 \\u0000"


async def stored(yard):
    return [job["args"]["value"] for job in (await yard.get("/jobs"))["items"]]


async def test_enqueue_joins_an_asyncpg_transaction_and_a_refusal_leaves_it_usable(yard):
    connection = await yard.connect()
    await connection.execute("BEGIN")
    await shop.echo.options(conn=connection).enqueue("undone")
    await connection.execute("ROLLBACK")
    async with connection.transaction():
        job = await shop.echo.options(conn=connection).enqueue(VALUE)
        waiting = asyncio.create_task(job.result(30))
        with pytest.raises(Invalid, match=r'^unknown type "ecko"'):
            await App("shop").job(name="ecko")(shop.echo.handler).options(conn=connection).enqueue()
        assert await stored(yard) == []
    await yard.executor()
    assert (await waiting, await stored(yard)) == (VALUE, [VALUE])


async def test_enqueue_joins_a_psycopg_transaction(yard):
    async with await psycopg.AsyncConnection.connect(yard.database_url, row_factory=dict_row) as connection:
        await shop.echo.options(conn=connection).enqueue("undone")
        await connection.rollback()
        await shop.app.enqueue_many([shop.echo.options(conn=connection).prepare(VALUE)])
        with pytest.raises(Invalid, match="async connection"):
            shop.echo.options(conn=connection).enqueue_sync()
    with psycopg.connect(yard.database_url, row_factory=dict_row) as connection:
        shop.echo.options(conn=connection).enqueue_sync("undone")
        connection.rollback()
        shop.echo.options(conn=connection).enqueue_sync(VALUE)
    assert await stored(yard) == [VALUE, VALUE]


async def test_enqueue_joins_a_sqlalchemy_transaction(yard):
    for driver in ("asyncpg", "psycopg"):
        engine = create_async_engine(yard.database_url.replace("://", f"+{driver}://"))
        async with AsyncSession(engine) as session:
            await shop.echo.options(conn=session).enqueue("undone")
        async with engine.begin() as connection:
            await shop.echo.options(conn=connection).enqueue(VALUE)
        await engine.dispose()
    engine = sqlalchemy.create_engine(yard.database_url.replace("://", "+psycopg://"))
    with engine.connect() as connection:
        shop.echo.options(conn=connection).enqueue_sync("undone")
    with Session(engine) as session, session.begin():
        shop.echo.options(conn=session).enqueue_sync(VALUE)
    engine.dispose()
    assert await stored(yard) == [VALUE] * 3


@pytest.mark.parametrize("route", ["nats", "http"])
async def test_the_client_enqueues_awaits_cancels_and_retries_by_either_route(yard, monkeypatch, route):
    await yard.executor()
    if route == "http":
        monkeypatch.delenv("JOBYARD_NATS_URL")
    job = await shop.add.enqueue(a=2, b=3)
    assert await job.result(30) == await shop.add.job(job.id).result(30) == 5
    assert (await yard.job(job))["started_by"] == {"nats": "shop", "http": "admin"}[route]
    with pytest.raises(Conflict, match="is completed"):
        await job.cancel()
    later = await shop.echo.options(delay="1h", unique="u").enqueue()
    assert (await shop.echo.options(unique="u").enqueue()).existing
    assert len({(await shop.echo.options(idempotency_key="k").enqueue()).id for _ in range(2)}) == 1
    with pytest.raises(TimeoutError):
        await later.result(0.05)
    await later.cancel()
    with pytest.raises(JobFailed) as failure:
        await later.result(30)
    assert (failure.value.job_id, failure.value.state) == (later.id, "canceled")
    await later.retry()
    await yard.wait(later, "waiting", reason="scheduled")
    with pytest.raises(NotFound):
        await shop.add.job(10**9).result(30)
    assert await shop.app.enqueue_many(shop.add.prepare(n) for n in range(3)) == 3


async def test_a_synchronous_program_enqueues_and_exits_cleanly_even_after_a_fork(yard):
    await yard.executor()
    program = (
        "import os; from tests.support.shop import add, app\n"
        "print(add.enqueue_sync(1).result_sync(30), flush=True)\n"
        # From 3.12, Python warns of any fork in a program that has a thread.
        "import warnings; warnings.filterwarnings('ignore', '.*multi-threaded')\n"
        "if os.fork(): os.wait()\n"
        "else: print(app.enqueue_many_sync(add.prepare(n) for n in range(5)), flush=True)"
    )
    run = await asyncio.to_thread(
        subprocess.run, [sys.executable, "-c", program], cwd=ROOT, capture_output=True
    )
    assert (run.stdout, run.stderr) == (b"2\n5\n", b"")


async def test_synchronous_code_cancels_and_retries(yard):
    first, second, other = [await shop.echo.options(tenant=each).enqueue() for each in ("a", "a", "b")]
    program = (
        "from tests.support.shop import app, echo\n"
        "job = echo.options(tenant='a').enqueue_sync()\n"
        "print(job.id, app.cancel_jobs_sync(tenant='a'))\n"
        "job.retry_sync()\n"
        "job.cancel_sync('once more')"
    )
    run = await asyncio.to_thread(
        subprocess.run, [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True
    )
    assert run.stderr == ""
    own, count = run.stdout.split()
    assert (count, (await yard.job(own))["cancel"]["note"]) == ("3", "once more")
    assert await yard.event_names(own) == ["queued", "canceled", "queued", "canceled"]
    assert await yard.facts([first, second, other], "state") == ["canceled", "canceled", "waiting"]


async def test_enqueue_many_takes_any_number_in_order_and_says_how_far_it_got(yard):
    async def rows():
        for number in range(4_500):
            yield shop.add.prepare(number)
        yield shop.add.prepare("many")

    with pytest.raises(Invalid, match="the first 4,000 jobs are stored"):
        await shop.app.enqueue_many(rows())
    assert await shop.app.enqueue_many(shop.echo.prepare("x" * 200_000) for _ in range(12)) == 12
    numbers = await yard.sql(
        "SELECT array_agg((args ->> 'a')::int ORDER BY id) FROM jobyard.jobs WHERE type = 'add'"
    )
    assert numbers == list(range(4_000))


async def test_an_enqueue_outlasts_an_outage_and_is_stored_once(yard):
    await shop.add.enqueue(0)
    yard.nats.kill()
    sent = asyncio.create_task(shop.add.enqueue(1))
    await asyncio.sleep(0)
    await asyncio.to_thread(yard.nats.start)
    await sent
    assert await yard.sql("SELECT count(*) FROM jobyard.jobs") == 2


async def test_a_request_that_cannot_succeed_says_why(bare_yard):
    client = await bare_yard.bus.client()
    with pytest.raises(Unavailable, match=r"scheduler service after 3\.5 s: none is running"):
        await bare_yard.bus.request("jobyard.scheduler.shop.enqueue", b"", bool, patience=3.5)

    refusals = [encode(Reply.of(Unavailable("it is busy")))]

    async def refuse_once(message):
        if refusals:
            await message.respond(refusals.pop())

    # The second try is cut short, so its silence says nothing.
    await client.subscribe("jobyard.settings.shop.change", cb=refuse_once)
    with pytest.raises(Unavailable, match="after 2 s: it is busy"):
        await bare_yard.bus.request("jobyard.settings.shop.change", b"", bool, patience=2)
    async with Bus(f"nats://nobody:wrong@{bare_yard.nats.url.rpartition('@')[2]}", "test") as bus:
        with pytest.raises(Unauthorized, match="refused the credentials"):
            await bus.request("jobyard.scheduler.shop.enqueue", b"", bool)


@pytest.mark.parametrize(
    ("options", "args", "message"),
    [
        ({}, {"a": 1, "c": 2}, 'unknown argument "c": the nearest is'),
        ({}, {"a": 1, "tenant": "acme"}, r"use .options\(tenant="),
        ({}, {}, "missing required field `a`"),
        ({}, {"a": "1"}, "a: Expected `int`, got `str`"),
        ({}, {"a": float("nan")}, "cannot carry NaN"),
        ({"priorty": 1}, {"a": 1}, 'unknown option "priorty": the nearest is "priority"'),
        ({"priority": 101}, {"a": 1}, "from 0 to 100"),
        ({"delay": "15:00"}, {"a": 1}, "is ambiguous"),
        ({"run_at": datetime(2030, 1, 1)}, {"a": 1}, "needs a zone"),  # noqa: DTZ001
        ({"tenant": "x" * 257}, {"a": 1}, "tenant: .* 256 characters"),
        ({"tenant": "\ud800"}, {"a": 1}, "lone surrogate"),
        ({"labels": {"a": "\0"}}, {"a": 1}, "cannot hold NUL"),
        ({"content": {"nme": "x"}}, {"a": 1}, 'content: unknown option "nme": the nearest is "name"'),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_wrong_input_is_refused_before_anything_is_sent(options, args, message):
    with pytest.raises(Invalid, match=message):
        shop.add.options(**options).prepare(**args)


def test_a_value_that_would_arrive_as_something_else_is_refused():
    order = {"id": uuid4(), "at": datetime.now(UTC), "colour": "red", "scan": b"", "lines": [{"price": 1}]}
    shop.copy_order.prepare(order)
    for job_type, value, message in [
        (shop.hold, b"ann", "name: bytes must be sent as bytes"),
        (shop.echo, [b"ann"], r"value\[0\]: JSON has no `bytes`"),
        (shop.copy_order, order | {"scan": "abcd"}, "order.scan: bytes must"),
        (shop.copy_order, order | {"lines": [{"price": 1, "shiped": None}]}, 'the nearest is "shipped"'),
    ]:
        with pytest.raises(Invalid, match=message):
            job_type.prepare(value)


def test_arguments_past_the_limit_are_refused():
    with pytest.raises(TooLarge, match="256 KiB"):
        shop.echo.prepare("x" * 2**18)


async def test_enqueue_many_stays_cancelled_though_its_last_batch_was_refused():
    refused = asyncio.Event()

    async def send(batch):
        refused.set()
        raise Invalid("no")

    async def jobs():
        for _ in range(2_001):
            yield shop.echo.prepare()
        await asyncio.Future()

    enqueuing = asyncio.create_task(enqueue_all(jobs(), send))
    await refused.wait()
    enqueuing.cancel()
    await asyncio.wait([enqueuing])
    assert enqueuing.cancelled()


class CancelledAtWait(Coroutine):
    """Its task is cancelled at the very moment when the wait with this number ends."""

    def __init__(self, work, number):
        self._work, self._left = work, number

    def send(self, value):
        awaited, task = self._work.send(value), asyncio.current_task()
        self._left -= 1
        if self._left == 0 and awaited is None:
            task.cancel()
        elif self._left == 0:
            awaited.add_done_callback(lambda _: task.cancel())
        return awaited

    def throw(self, *error):
        return self._work.throw(*error)

    def __await__(self):
        raise NotImplementedError


async def check_no_cancel_is_lost(call):
    for number in count(1):
        task = asyncio.create_task(CancelledAtWait(call(), number))
        await asyncio.wait([task])
        if not task.cancelling():
            assert number > 1, task.result()
            # An earlier, cancelled call may have had its effect.
            assert isinstance(task.exception(), Conflict | None)
            return
        assert task.cancelled(), f"the cancel at wait {number} was lost"


@pytest.mark.parametrize("route", ["nats", "http"])
async def test_a_cancel_is_never_lost_wherever_it_meets_a_call_of_the_client(yard, monkeypatch, route):
    if route == "http":
        monkeypatch.delenv("JOBYARD_NATS_URL")
    job, ended = await shop.echo.enqueue(), await shop.echo.enqueue()
    await ended.cancel()

    async def result():
        with pytest.raises(JobFailed):
            await ended.result()

    for call in (
        shop.echo.enqueue,
        shop.echo.options(conn=await yard.connect()).enqueue,
        lambda: shop.app.enqueue_many([shop.echo.prepare()] * 2),
        result,
        job.cancel,
        job.retry,
        lambda: shop.app.cancel_jobs(type="echo"),
    ):
        await check_no_cancel_is_lost(call)


async def test_a_cancel_is_not_lost_while_nats_flushes(bare_yard):
    await bare_yard.bus.client()

    async def publish():
        # More than nats-py buffers, so it waits for a flush.
        for _ in range(3):
            await bare_yard.bus.publish("nowhere", b"x" * 900_000)

    await check_no_cancel_is_lost(publish)


async def test_a_slow_source_does_not_hold_up_the_batch_that_is_on_its_way():
    stored = []

    async def send(batch):
        for _ in range(100):
            await asyncio.sleep(0)
        stored.append(len(batch))

    def rows():
        yield from [shop.echo.prepare()] * 2_001
        time.sleep(0.06)
        yield shop.echo.prepare()
        assert stored == [2_000]

    assert await enqueue_all(rows(), send) == 2_002


async def test_a_thread_connects_by_host_name_after_the_main_thread_has_ended(yard):
    program = (
        "import os, threading\n"
        "def work():\n"
        "    threading.main_thread().join()\n"
        "    from tests.support.shop import app, echo\n"
        "    for name in ('JOBYARD_NATS_URL', 'JOBYARD_URL'):\n"
        "        os.environ[name] = os.environ[name].replace('127.0.0.1', 'localhost')\n"
        "        echo.enqueue_sync(name)\n"
        "        app.client.run_sync(app.close())\n"
        "        del os.environ[name]\n"
        "threading.Thread(target=work).start()"
    )
    run = await asyncio.to_thread(
        subprocess.run, [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True
    )
    assert (run.stderr, await stored(yard)) == ("", ["JOBYARD_URL", "JOBYARD_NATS_URL"])


@pytest.mark.parametrize("job_id", [0, -1, 2**53 + 1, "seven", None, True])
def test_a_handle_is_refused_for_what_cannot_be_an_id(job_id):
    with pytest.raises(Invalid, match=f"{job_id!r} is not a job's id"):
        shop.echo.job(job_id)


def test_an_events_subject_is_taken_as_the_id_that_it_spells():
    assert shop.echo.job("7").id == 7


class LosingProxy(Proxy):
    """While `loses` is set, the next answer is dropped with its connection."""

    loses = False

    async def _carry(self, link, reader, writer):
        if writer.get_extra_info("sockname")[1] != self.port:
            await super()._carry(link, reader, writer)
            return
        while (data := await reader.read(1 << 16)) and not self.loses:
            writer.write(data)
        if data:
            self.loses = False
        writer.close()


async def test_a_resend_over_http_still_tells_whether_it_made_the_job(yard, monkeypatch):
    proxy = await yard.enter_async_context(LosingProxy(lambda: [yard.port]))
    monkeypatch.delenv("JOBYARD_NATS_URL")
    monkeypatch.setenv("JOBYARD_URL", f"http://127.0.0.1:{proxy.port}")
    keyed, existing = shop.echo.options(idempotency_key="k"), []
    for job_type in (shop.echo, keyed, keyed):
        proxy.loses = True
        existing.append((await job_type.enqueue(1)).existing)
        assert not proxy.loses
    assert (existing, await stored(yard)) == ([False, False, True], [1, 1])
