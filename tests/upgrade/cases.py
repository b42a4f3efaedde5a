"""What 0.1.0 stores, and how each thing must go on after the upgrade. To add a case, add a function.

All cases run at once, on one installation. Each begins while 0.1.0 is at work, and yields the next stage
that it waits for. It need not check that the API shows the same before and after the upgrade, because the
test compares that for everything.
"""

import asyncio
import json
from datetime import datetime
from enum import IntEnum, auto

from tests.support.waiting import until
from tests.upgrade.installation import printed


class Stage(IntEnum):
    WORKING = auto()
    CRASHED = auto()
    """The executor has been killed. Only that of the slow types is left."""
    NOT_PUBLISHING = auto()
    """From now on, events stay in the outbox."""
    NOT_ADMITTING = auto()
    """From now on, jobs stay in the inbox, and only SQL can enqueue."""
    UPGRADED = auto()
    """The current code runs, with an executor of its own."""


CASES = []


def case(function):
    CASES.append(function)
    return function


@case
async def finished_jobs_keep_their_values_and_can_be_retried(site):
    value = {"text": "NUL \0 and 😀", "number": 2**70}
    facts = {"tenant": "acme", "labels": {"run": "7"}, "description": "May", "content": {"name": "Payroll"}}
    await site.reaching("completed", args={"value": value}, priority="high", **facts)
    await site.reaching("skipped", "not_open", "closed")
    await site.reaching("timed_out", "deadline", deadline="2020-01-01T00:00:00Z")
    await site.wait(await site.enqueue_by_sql(await site.connect(), "add"), "failed", reason="arguments")
    failed = await site.reaching("failed", "error", args={"value": value, "fails_until": "bank"}, attempts=1)
    late = await site.reaching("timed_out", "timeout", args={"waits_until": "bank"}, attempts=1, timeout="1s")
    canceled, deleted, skipped = [await site.enqueue(delay="1h") for _ in range(3)]
    await site.ok("POST", f"/jobs/{canceled}/cancel", {"note": "wrong month"})
    await site.act("delete", deleted)
    await site.act("skip", skipped)
    yield Stage.UPGRADED
    site.open_gate("bank")
    await site.act("retry", failed)
    await site.act("retry", late)
    assert [(each["action"], each["by"]) for each in (await site.job(skipped))["actions"]] == [
        ("skip", "admin")
    ]
    assert len((await site.wait(failed, "completed", result=value))["history"]) == 2
    assert len((await site.get(f"/jobs/{failed}/log"))["items"]) == 2
    await site.wait(late, "completed")
    assert await site.enqueue() > skipped


@case
async def what_had_ended_shows_in_the_figures_and_among_the_errors(site):
    own = {"tenant": "umbrella"}
    await site.reaching("completed", **own)
    failed = await site.reaching("failed", "error", args={"fails_until": "counted"}, attempts=1, **own)
    await site.reaching("waiting", "retry", "patient", {"fails_until": "never"}, **own)
    await site.reaching("timed_out", "deadline", deadline="2020-01-01T00:00:00Z", **own)
    yield Stage.UPGRADED

    async def groups():
        found = (await site.get("/errors", **own))["items"]
        return found if len(found) == 3 else None

    by_cause = {(each["type"], each["place"] is not None): each for each in await until(groups)}
    assert (by_cause["plain", False]["exception"], by_cause["patient", True]["waiting_jobs"]) == (
        "Deadline passed",
        1,
    )
    figures = await site.get("/figures", **own)
    assert [figures[name] for name in ("completed", "failed", "retries")] == [1, 2, 1]
    site.open_gate("counted")
    retry = {"action": "retry", "filter": {"error_group": by_cause["plain", True]["id"], **own}}
    assert (await site.ok("POST", "/jobs/bulk", retry))["count"] == 1
    await site.wait(failed, "completed")


@case
async def waiting_jobs_start_when_they_may(site):
    scheduled = await site.reaching("waiting", "scheduled", delay="1h")
    await site.ok("PATCH", "/apps/depot/types/tuned/settings", {"backoff": "1h", "priority": 7})
    retrying = await site.reaching("waiting", "retry", "tuned", {"fails_until": "never"})
    await site.ok("POST", "/apps/depot/types/paused/pause", {"note": "stocktaking"})
    of_paused_type = await site.reaching("waiting", "paused", "paused")
    yield Stage.CRASHED
    ready, paused = await site.reaching("waiting", "no_server"), await site.enqueue()
    await site.act("pause", paused)
    yield Stage.NOT_ADMITTING
    unadmitted = await site.enqueue_by_sql(await site.connect(), args={"value": "\0"}, tenant="acme")
    yield Stage.UPGRADED
    await site.wait(ready, "completed")
    await site.wait(unadmitted, "completed", result="\0", tenant="acme")
    held = [scheduled, retrying, of_paused_type, paused]
    assert await site.facts(held, "reason") == ["scheduled", "retry", "paused", "paused"]
    await site.ok("POST", "/apps/depot/types/paused/resume")
    await site.act("resume", paused)
    for job in (of_paused_type, paused):
        await site.wait(job, "completed")
    await site.wait(await site.enqueue("tuned"), "completed", priority=7)


@case
async def running_jobs_finish_or_are_recovered(site):
    finishing = await site.reaching("running", None, "alone", {"value": 1, "waits_until": "finish"})
    limited = await site.reaching("waiting", "concurrency_limit", "alone")
    doomed = await site.reaching("running", None, "slow", {"waits_until": "second_try"})
    crowded = await site.reaching("waiting", "no_slot", "slow")
    for job in (finishing, doomed):
        await until(lambda job=job: _has_logged(site, job))
    yield Stage.UPGRADED
    await site.wait(crowded, "completed")
    await site.wait(limited, "waiting", reason="concurrency_limit")
    site.open_gate("finish")
    await site.wait(finishing, "completed", result=1, server="old-slow")
    await site.wait(limited, "completed")
    site.old_slow_executor.popen.kill()
    await site.wait(doomed, "running", server="new")
    site.open_gate("second_try")
    assert [each["outcome"] for each in (await site.wait(doomed, "completed"))["history"]] == [
        "lost",
        "completed",
    ]


@case
async def blocked_and_held_lanes_go_on_in_order_once_someone_acts(site):
    blocked, held = {"queue": "ledger", "key": "9", "tenant": "acme"}, {"queue": "ledger", "key": "10"}
    first = await site.reaching("failed", "error", args={"fails_until": "ledger"}, **blocked)
    lanes = [[first, *[await site.reaching("waiting", "blocked", **blocked) for _ in range(2)]]]
    lanes += [[await site.reaching("running", args={"waits_until": "ledger"}, **held)]]
    lanes[1].append(await site.reaching("waiting", "queue", **held))
    fragile = await site.reaching("running", None, "fragile", {"waits_until": "never"})
    await site.reaching("waiting", "scheduled", delay="1h", queue="ledger")
    await site.reaching("waiting", "queue", queue="ledger")
    yield Stage.CRASHED
    await site.wait(lanes[1][0], "waiting", reason="unknown")
    await site.wait(fragile, "failed", reason="lost")
    yield Stage.UPGRADED
    site.open_gate("ledger")
    for lane, options in zip(lanes, (blocked, held), strict=True):
        lane.append(await site.reaching("waiting", "blocked", **options))
        await site.act("retry", lane[0])
        done = [await site.wait(job, "completed") for job in lane]
        times = [datetime.fromisoformat(job[time]) for job in done for time in ("started_at", "finished_at")]
        assert times == sorted(times)


@case
async def a_queue_with_jobs_gets_lanes_for_each_tenant_once_it_is_empty(site):
    await site.ok("POST", "/apps/depot/queues", {"name": "tills"})
    first = await site.reaching("waiting", "scheduled", queue="tills", tenant="acme", delay="1h")
    yield Stage.UPGRADED
    assert (await site.ok("PATCH", "/apps/depot/queues/tills/settings", {"per_tenant": True}))["pending"]
    behind = await site.reaching("waiting", "queue", queue="tills", tenant="globex")
    await site.act("cancel", first)
    await site.wait(behind, "completed")
    await site.reaching("waiting", "scheduled", queue="tills", tenant="acme", delay="1h")
    await site.reaching("completed", queue="tills", tenant="globex")


@case
async def rate_limits_remember_earlier_starts(site):
    await site.ok("PATCH", "/apps/depot/queues/metered/lanes", {"rate_limit": 2}, key="own")
    held = []
    for options in ({"type": "limited"}, {"queue": "metered", "key": "own"}, {"queue": "metered"}):
        await site.reaching("completed", **options)
        held.append(await site.reaching("waiting", "rate_limit", **options))
    yield Stage.UPGRADED
    await site.reaching("completed")
    assert await site.facts(held, "reason") == ["rate_limit"] * 3
    await site.ok("PATCH", "/apps/depot/limits/hourly/settings", {"rate": "2/1h"})
    await site.ok("PATCH", "/apps/depot/queues/metered/settings", {"rate_limit": 1_000_000})
    await site.wait(held[0], "completed")
    await site.wait(held[2], "completed")
    await site.wait(held[1], "waiting", reason="rate_limit")


@case
async def dependents_follow_their_dependencies(site):
    done = await site.reaching("completed")
    failed = await site.reaching("failed", "error", args={"fails_until": "parent"}, attempts=1)
    skipped = await site.reaching("skipped", "dependency", depends_on=[done, failed])
    unfinished = await site.enqueue(delay="1h")
    always = await site.reaching("waiting", "dependency", depends_on=[failed, unfinished], always=True)
    strict = await site.reaching("waiting", "dependency", depends_on=[done, unfinished])
    yield Stage.UPGRADED
    await site.act("cancel", unfinished)
    await site.wait(always, "completed")
    await site.wait(strict, "skipped", reason="dependency")
    site.open_gate("parent")
    await site.act("retry", failed)
    await site.wait(skipped, "completed")


@case
async def keys_go_on_holding(site):
    first, second = await site.connect(), await site.connect()

    async def enqueue_each(type="plain", tenant="acme"):
        job = {"app": "depot", "type": type, "tenant": tenant}
        return [
            await site.enqueue(type, idempotency_key="invoice-1", tenant=tenant),
            await site.enqueue(type, unique="only-one", delay="1h", tenant=tenant),
            await site.enqueue_by_sql(first, type, idempotency_key="invoice-2", tenant=tenant),
            (await site.ok("POST", "/jobs", job, headers={"Idempotency-Key": "one"}))["id"],
            (await site.ok("POST", "/jobs/batch", {"jobs": [job] * 2}, headers={"Idempotency-Key": "two"}))[
                "ids"
            ],
        ]

    stored = await enqueue_each()
    async with second.transaction():
        duplicate = await site.enqueue_by_sql(second, unique="twins", delay="1h")
        await site.enqueue(unique="twins", delay="1h")
    await site.wait(duplicate, "skipped", reason="duplicate")
    for each in (stored[0], *stored[2:4], *stored[4]):
        await site.wait(each, "completed")
    yield Stage.NOT_ADMITTING
    unadmitted = await site.enqueue_by_sql(first, idempotency_key="invoice-3")
    yield Stage.UPGRADED
    first = await site.connect()
    assert await enqueue_each() == stored
    await site.wait(unadmitted, "completed")
    assert await site.enqueue_by_sql(first, idempotency_key="invoice-3") == unadmitted
    assert await site.enqueue_by_sql(first, idempotency_key="invoice-3", tenant="globex") != unadmitted
    longer = {"jobs": [{"app": "depot", "type": "plain", "tenant": "acme"}] * 3}
    assert (await site.call("POST", "/jobs/batch", longer, headers={"Idempotency-Key": "two"}))[0] == 422
    for other in ({"tenant": "globex"}, {"type": "tuned"}):
        own = await enqueue_each(**other)
        assert all(new != old for new, old in zip(own, stored, strict=True))
        assert await enqueue_each(**other) == own


@case
async def tasks_keep_their_state(site):
    async def run_of(name, args, **settings):
        task = {"name": name, "type": "plain", "args": args, "tenant": "acme", "attempts": 1, **settings}
        await site.ok("POST", "/apps/depot/tasks", task)
        return (await site.ok("POST", f"/apps/depot/tasks/{name}/run"))["id"]

    await site.ok("PATCH", "/apps/depot/tasks/new_year/settings", {"title": "Fireworks"})
    await run_of("suspended", {"fails_until": "poll"}, suspend_after=1)
    await site.wait(await run_of("overdue", {"waits_until": "never"}, run_timeout="1s"), "timed_out")
    await site.wait(await run_of("deleted", {}), "completed")
    await site.ok("DELETE", "/apps/depot/tasks/deleted")
    await site.task_reaches("suspended", state="suspended")
    await site.task_reaches("poll", state="paused")
    swept = await site.task_reaches("sweep", run=None)
    yield Stage.CRASHED
    await run_of("disabled", {})
    await site.ok("PATCH", "/apps/depot/tasks/disabled/settings", {"enabled": False})
    unfinished = await run_of("overlapping", {"value": 3})
    await (await site.connect()).execute(_GIVE_A_SCHEDULE_LONG_AGO)
    await until(lambda: _jobs(site, task="overlapping", reason="overlap"))
    yield Stage.UPGRADED
    await site.wait(unfinished, "completed", result=3)
    await site.task_reaches("overlapping", run=None)
    await site.task_reaches("sweep", next_run_at=swept["next_run_at"])
    site.open_gate("poll")
    for name in ("poll", "suspended"):
        await site.ok("POST", f"/apps/depot/tasks/{name}/resume")
    await site.wait((await site.ok("POST", "/apps/depot/tasks/suspended/run"))["id"], "completed")
    await until(lambda: _jobs(site, task="poll", state="completed"))


@case
async def tokens_keep_their_limits_and_their_jobs(site):
    limits = {"apps": ["depot"], "tenants": ["acme"], "expires_at": "2100-01-01T00:00:00Z"}
    kept, revoked = [
        (await site.ok("POST", "/tokens", {"name": name, "role": "user", **limits}))["token"]
        for name in ("kept", "revoked")
    ]
    own = await site.ok("POST", "/jobs", {"app": "depot", "type": "plain", "delay": "1h"}, token=kept)
    await site.ok("DELETE", "/tokens/revoked")
    await site.ok("POST", "/apps/depot/queues", {"name": "made_by_hand", "rate_limit": 5})
    await site.ok("PATCH", "/apps/depot/settings", {"allow_run_now": True})
    yield Stage.UPGRADED
    assert [job["id"] for job in (await site.get("/jobs", token=kept))["items"]] == [own["id"]]
    assert (await site.call("GET", "/jobs", token=revoked))[0] == 401


@case
async def a_subscriber_and_a_stream_go_on_from_their_place(site):
    async def canceled_parcel():
        job = await site.enqueue("parcel", delay="1h")
        await site.act("cancel", job)
        return job

    def events_of(*jobs):
        return [f"{job} {event}" for job in jobs for event in ("queued", "canceled")]

    async with await _parcel_stream(site) as stream:
        read, unread = await canceled_parcel(), await canceled_parcel()
        heard, last_id = await _read(stream, 2)
    listener = site.script("listener", "ledger", "parcel", unread, old=True)
    assert (await listener.exit_code(), printed(listener, "heard"), heard) == (0, heard, events_of(read))
    yield Stage.NOT_PUBLISHING
    unpublished = await canceled_parcel()
    yield Stage.UPGRADED
    expected = events_of(unread, unpublished, await canceled_parcel())
    listener = site.script("listener", "ledger", "parcel", await canceled_parcel())
    async with await _parcel_stream(site, {"Last-Event-ID": last_id}) as stream:
        assert (await _read(stream, len(expected)))[0] == expected
    assert (await listener.exit_code(), printed(listener, "heard")) == (0, expected)


# A real tick would take up to a minute to come. This writes the tables of 0.1.0, which never change.
_GIVE_A_SCHEDULE_LONG_AGO = """
    WITH app AS (UPDATE jobyard.apps SET version = version + 1 WHERE name = 'depot' RETURNING version)
    UPDATE jobyard.definitions SET defaults = defaults || '{"cron": "0 0 1 1 *"}', revision = app.version,
        changed_at = now() - interval '400 days'
    FROM app WHERE name = 'overlapping'
"""


async def _jobs(site, **filters):
    return (await site.get("/jobs", app="depot", **filters))["items"]


async def _has_logged(site, job):
    return (await site.get(f"/jobs/{job}/log"))["items"] and (await site.job(job))["progress"]


async def _parcel_stream(site, headers=None):
    return await site.http.get(
        f"http://127.0.0.1:{site.port}/api/v1/events?app=depot&type=parcel",
        headers={"Authorization": f"Bearer {site.token}"} | (headers or {}),
    )


async def _read(stream, count):
    """So many events, and the id to go on from."""
    heard, last_id = [], None
    async with asyncio.timeout(30):
        while len(heard) < count:
            lines = (await stream.content.readuntil(b"\n\n")).decode().splitlines()
            assert lines, "the stream ended"
            fields = dict(line.partition(": ")[::2] for line in lines)
            assert fields.get("event") != "expired"
            last_id = fields.get("id", last_id)
            if "data" in fields:
                event = json.loads(fields["data"])
                heard.append(f"{event['subject']} {event['type'].rpartition('.')[2]}")
    return heard, last_id
