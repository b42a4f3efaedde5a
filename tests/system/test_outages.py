import asyncio
import subprocess
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from subprocess import PIPE

import pytest

from jobyard import App
from jobyard.bus import Bus
from jobyard.errors import Unavailable
from jobyard.messages import subjects
from jobyard_scheduler.jobs.inbox_poll import poll_inbox
from jobyard_server.database.pool import Database
from jobyard_server.database.sentinel import stand_guard
from tests.support import shop
from tests.support.proxy import Proxy
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN

FIVE_MINUTES = timedelta(minutes=5)


class Clock:
    """All the clocks of the processes that have its variables, the monotonic one too."""

    def __init__(self, yard, ahead=timedelta()):
        self._path, self.ahead = yard.folder / f"{id(self)}.clock", timedelta()
        self.advance(ahead)
        # It lasts as long as the test, because it frees the shared memory that a killed process would leave.
        script = 'echo "$LD_PRELOAD"; echo "$FAKETIME_SHARED"; exec cat'
        command = ["faketime", "-m", "-f", "+0", "sh", "-c", script]
        keeper = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True)
        yard.callback(keeper.communicate)
        self.variables = {
            "LD_PRELOAD": keeper.stdout.readline().strip(),
            "FAKETIME_SHARED": keeper.stdout.readline().strip(),
            "FAKETIME_TIMESTAMP_FILE": str(self._path),
            "FAKETIME_NO_CACHE": "1",
        }

    def advance(self, span):
        self.ahead += span
        draft = self._path.with_suffix(".new")
        draft.write_text(f"{self.ahead.total_seconds():+.0f}")
        draft.rename(self._path)

    async def is_that_of(self, process, yard):
        async with yard.http.get(f"http://127.0.0.1:{process.port}/healthz") as answer:
            shown = parsedate_to_datetime(answer.headers["Date"])
        return abs(shown - self.ahead - datetime.now(UTC)) < timedelta(minutes=1)


@pytest.fixture
async def links(bare_yard, postgres):
    """The proxies to PostgreSQL and NATS, and the variables that lead through them."""
    yard, ports = bare_yard, (postgres.access.port, bare_yard.nats.access.port)
    proxies = [await yard.enter_async_context(Proxy(lambda port=port: [port])) for port in ports]
    return *proxies, {
        "JOBYARD_DATABASE_URL": yard.database_url.replace(f":{ports[0]}/", f":{proxies[0].port}/"),
        "JOBYARD_NATS_URL": yard.nats.url.replace(f":{ports[1]}", f":{proxies[1].port}"),
    }


async def works(yard):
    by_sql = await yard.sql("SELECT jobyard.enqueue('shop', 'echo')")
    await yard.wait(by_sql, "completed")
    assert await (await shop.add.enqueue(2, 3)).result(30) == 5
    assert (await yard.event_names(by_sql))[-1] == "completed"


async def test_work_resumes_after_five_minutes_without_postgresql_and_five_without_nats(bare_yard, links):
    yard, (*proxies, variables), clock = bare_yard, links, Clock(bare_yard)
    variables |= clock.variables | {"JOBYARD_ADMIN_TOKEN": ADMIN_TOKEN}
    await yard.start_api()
    services = [yard.process(name, **variables) for name in ("settings-service", "scheduler")]
    services.append(await yard.executor(**variables))

    async def all_say(path, status):
        return set(await asyncio.gather(*(service.probe(path) for service in services))) == {status}

    for number, proxy in enumerate(proxies):
        job = await shop.hold.enqueue(f"through-{number}")
        await yard.marked(f"through-{number}")
        with proxy.refusing():
            await until(lambda: all_say("/readyz", 503))
            yard.release(f"through-{number}")
            # Each answer shows that the process has woken, and so has tried again.
            for _ in range(100):
                clock.advance(FIVE_MINUTES / 100)
                assert await all_say("/healthz", 200)
            await yard.sql("UPDATE jobyard.servers SET seen_at = seen_at - $1::interval", FIVE_MINUTES)
            await yard.sql(
                "UPDATE jobyard.live_jobs SET started_at = started_at - $1::interval", FIVE_MINUTES
            )
        await until(lambda: all_say("/readyz", 200))
        assert (
            len((await yard.wait(job, "completed"))["history"]) == len(yard.marks(f"through-{number}")) == 1
        )
        await yard.override("types/echo", attempts=2 + number)
        await works(yard)
    assert all([await clock.is_that_of(service, yard) for service in services])


async def test_connections_that_go_silent_are_replaced(bare_yard, links, monkeypatch):
    yard, (*proxies, variables) = bare_yard, links
    await asyncio.gather(yard.start_settings(), yard.start_api())
    yard.process("scheduler", **variables)
    await yard.executor(**variables)
    proxies.append(await yard.enter_async_context(Proxy(lambda: [yard.port])))
    over_http = App("shop")
    yard.push_async_callback(over_http.close)
    add = over_http.job(shop.add.handler)
    with monkeypatch.context() as environment:
        environment.delenv("JOBYARD_NATS_URL")
        environment.setenv("JOBYARD_URL", f"http://127.0.0.1:{proxies[-1].port}")
        assert await (await add.enqueue(1)).result(30) == 2

    for proxy in proxies:
        with proxy.silence():
            pass
    assert await (await add.enqueue(2)).result(30) == 3
    assert await yard.sql("SELECT count(*) FROM jobyard.jobs") == 2
    await works(yard)


async def test_a_silent_link_ends_even_a_patient_statement_and_the_inbox_is_polled_again(yard, links):
    (proxy, _, variables), woken = links, []
    database = Database(variables["JOBYARD_DATABASE_URL"], "test", patience=None)
    yard.callback(database.close)
    for duty in (stand_guard(database), poll_inbox(database, woken.append)):
        yard.callback(asyncio.create_task(duty).cancel)

    async def is_woken():
        await yard.sql("SELECT jobyard.enqueue('shop', 'echo')")
        return "shop" in woken

    await until(is_woken)
    with pytest.raises(Unavailable):
        async with asyncio.timeout(30), database.connection() as connection:
            with proxy.silence():
                woken.clear()
            await connection.execute("SELECT")
    await until(is_woken)


async def test_a_wait_for_nats_ends_with_the_connection(links):
    _, proxy, variables = links
    async with Bus(variables["JOBYARD_NATS_URL"], "test") as bus:
        await bus.client()
        with pytest.raises(TimeoutError):
            async with bus.deadline(3600):
                proxy.cut()
                await asyncio.sleep(30)


async def test_no_request_goes_to_a_replica_that_is_cut_off_though_nats_still_lists_it(bare_yard, links):
    yard, (_, proxy, variables) = bare_yard, links
    await yard.start_services()
    others = [yard.process(name, **variables) for name in ("scheduler", "settings-service")]
    await asyncio.gather(*(other.ready() for other in others))
    client = await yard.bus.client()

    async def all_are_answered(subject):
        requests = (client.request(subject, b"{}", timeout=1) for _ in range(40))
        answers = await asyncio.gather(*requests, return_exceptions=True)
        return not any(isinstance(answer, Exception) for answer in answers)

    with proxy.silence():
        for subject in (subjects.client("shop", "lookup"), subjects.settings("shop", "change")):
            await until(partial(all_are_answered, subject))


async def test_replicas_agree_on_one_group_so_that_one_of_them_gets_a_request(yard):
    await asyncio.gather(yard.start_scheduler(), yard.start_scheduler())
    client, answers = await yard.bus.client(), []
    inbox = client.new_inbox()

    async def keep(message):
        answers.append(message.subject)

    await client.subscribe(f"{inbox}.*", cb=keep)

    async def each_is_answered_once():
        answers.clear()
        for number in range(50):
            await client.publish(subjects.client("shop", "lookup"), b"{}", f"{inbox}.{number}")
        await until(lambda: len(set(answers)) == 50)
        return len(answers) == 50

    await until(each_is_answered_once)


async def test_nothing_starts_early_late_or_twice_on_clocks_that_are_ten_minutes_off(bare_yard):
    yard, now = bare_yard, datetime.now(UTC)
    await asyncio.gather(yard.start_settings(), yard.start_api())
    clocks = [Clock(yard, sign * 2 * FIVE_MINUTES) for sign in (1, -1)]
    # Only the time of day is off: each machine has a monotonic clock of its own anyway.
    variables = [clock.variables | {"FAKETIME_DONT_FAKE_MONOTONIC": "1"} for clock in clocks]
    schedulers = [yard.process("scheduler", JOBYARD_LEASE="3s", **each) for each in variables]
    executors = await asyncio.gather(*(yard.executor(**each) for each in variables))
    for clock, *processes in zip(clocks, schedulers, executors, strict=True):
        assert all([await clock.is_that_of(await process.ready(), yard) for process in processes])

    held = [await shop.hold.options(timeout=FIVE_MINUTES).enqueue(f"held-{n}") for n in range(4)]
    later = await shop.count.options(run_at=now + FIVE_MINUTES).enqueue("later")
    task = {"name": "rare", "type": "count", "args": {"name": "rare"}, "every": "5m"}
    await yard.ok("POST", "/apps/shop/tasks", task)
    past_a_lease = shop.count.options(delay="4s", deadline=now + FIVE_MINUTES)
    for job in [await past_a_lease.enqueue("soon") for _ in range(4)]:
        done = await yard.wait(job, "completed")
        created, started = (datetime.fromisoformat(done[name]) for name in ("created_at", "started_at"))
        assert timedelta(seconds=4) <= started - created < FIVE_MINUTES
    for number, job in enumerate(held):
        yard.release(f"held-{number}")
        assert len((await yard.wait(job, "completed"))["history"]) == len(yard.marks(f"held-{number}")) == 1
    await yard.wait(later, "waiting", reason="scheduled")
    assert [len(yard.marks(name)) for name in ("soon", "rare", "later")] == [4, 1, 0]
