"""Release 1 has the type `remind(uid)`. Release 2 calls it `send_reminder(user_id)`."""

import pytest

from jobyard import App, Conflict, Invalid, JobFailed
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.jobs import Accepted
from tests.support import shop
from tests.support.waiting import until


def first_release(in_lanes=False):
    app = App("office", version="1")

    @app.job(**{"queue": app.queue("mail"), "key_field": "uid"} if in_lanes else {})
    async def remind(ctx, uid: int): ...

    return app, remind


def second_release(in_lanes=False, name="send_reminder"):
    app = App("office", version="2")

    @app.job(
        name=name,
        aliases=[] if name == "remind" else ["remind"],
        upgrade=lambda args: {"user_id": args["uid"]},
        **{"queue": app.queue("mail"), "key_field": "user_id"} if in_lanes else {},
    )
    async def send_reminder(ctx, user_id: int):
        return user_id

    return app, send_reminder


app, _ = second_release()


async def deploy(yard, release):
    await yard.register(release[0])
    return release[1]


async def settings_of(yard, name):
    view = await yard.get(f"/apps/office/types/{name}")
    return view["alias_of"], view["overrides"], view["paused"]


async def test_a_renamed_type_runs_the_old_names_jobs_with_upgraded_arguments(yard):
    old = await deploy(yard, first_release())
    waiting = await old.enqueue(uid=1)
    task = {"name": "nightly", "type": "remind", "args": {"uid": 2}}
    await yard.ok("POST", "/apps/office/tasks", task)
    await yard.executor("--types", "send_reminder", target="tests.scheduler.test_aliases:app")
    new = app.types["send_reminder"]
    yard.push_async_callback(app.close)
    run = await yard.ok("POST", "/apps/office/tasks/nightly/run")
    by_http = await yard.ok("POST", "/jobs", {"app": "office", "type": "remind", "args": {"uid": 3}})
    ids = [waiting.id, run["id"], by_http["id"], (await new.enqueue(user_id=4)).id]
    assert [await new.job(each).result(30) for each in ids] == [1, 2, 3, 4]
    assert [(job.type, job.args) async for job in app.jobs(type=new)][::3] == [
        ("send_reminder", {"user_id": 4}),
        ("remind", {"user_id": 1}),
    ]
    assert (await app.count_jobs(type="remind"), await yard.get("/jobs/count", type=new.name)) == (
        3,
        {"count": 4},
    )
    with pytest.raises(JobFailed, match="upgrade raised KeyError") as failure:
        await new.job(await yard.sql("SELECT jobyard.enqueue('office', 'remind')")).result(30)
    assert failure.value.reason == "arguments"


async def test_the_names_of_a_type_share_overrides_pause_and_concurrency_also_after_a_rollback(yard):
    first = first_release()
    old = await deploy(yard, first)
    await yard.ok("PATCH", "/apps/office/types/remind/settings", {"concurrency": 1})
    await yard.ok("POST", "/apps/office/types/remind/pause")
    second = second_release()
    new = await deploy(yard, second)
    assert await settings_of(yard, "send_reminder") == (None, {"concurrency": 1}, True)
    jobs = [await old.enqueue(uid=1), await new.enqueue(user_id=2), await old.enqueue(uid=3)]
    await yard.ok("POST", "/apps/office/types/remind/resume")
    assert (await yard.get("/apps/office/backlog", type="send_reminder"))["ready_jobs"] == 1
    server = await yard.puppet(second[0])
    [lease] = await server.claim()
    assert await yard.facts(jobs[1:], "reason") == ["concurrency_limit"] * 2
    await yard.ok("PATCH", "/apps/office/types/send_reminder/settings", {"concurrency": 2})
    assert await settings_of(yard, "remind") == ("send_reminder", {"concurrency": 2}, False)
    assert await server.claim_ids() == [jobs[1].id]

    exported = await yard.get("/apps/office/overrides")
    assert exported["types"] == {"send_reminder": {"concurrency": 2}}
    await yard.ok("PUT", "/apps/office/overrides", exported | {"types": {"remind": {"concurrency": 3}}})
    await server.finish(*server.held.values())
    await server.crash()
    await deploy(yard, first)

    async def is_rolled_back():
        return await settings_of(yard, "remind") == (None, {"concurrency": 3}, False)

    await until(is_rolled_back)
    assert await (await yard.puppet(first[0])).claim_ids() == [jobs[2].id]
    assert lease.job_id == jobs[0].id


@pytest.mark.parametrize("route", ["nats", "sql"])
async def test_unique_and_idempotency_keys_hold_across_a_rename(yard, route):
    conn = await yard.connect() if route == "sql" else None
    old = (await deploy(yard, first_release())).options(conn=conn)
    before = [await old.options(**{option: "a"}).enqueue(uid=1) for option in ("unique", "idempotency_key")]
    new = (await deploy(yard, second_release())).options(conn=conn)
    for option, job in zip(("unique", "idempotency_key"), before, strict=True):
        repeat = await new.options(**{option: "a"}).enqueue(user_id=1)
        assert (repeat.id, repeat.existing) == (job.id, True)
        after = await new.options(**{option: "b"}).enqueue(user_id=1)
        assert (await old.options(**{option: "b"}).enqueue(uid=1)).id == after.id
    await before[0].cancel()
    await (await new.options(unique="a").enqueue(user_id=1)).info()
    with pytest.raises(Conflict, match="same unique key"):
        await before[0].retry()


async def test_an_old_producers_jobs_join_the_lane_of_a_renamed_key_field(yard):
    old = await deploy(yard, first_release(in_lanes=True))
    second = second_release(in_lanes=True)
    new, conn = await deploy(yard, second), await yard.connect()
    jobs = [
        await old.options(conn=conn).enqueue(uid=7),
        await new.enqueue(user_id=7),
        await old.enqueue(uid=7),
    ]
    assert await yard.facts(jobs, "queue", "key") == [("mail", "7")] * 3
    assert await (await yard.puppet(second[0])).claim_ids() == [jobs[0].id]


async def test_the_api_takes_earlier_arguments_only_for_a_type_that_upgrades_them(yard):
    async def statuses():
        bodies = [{"app": "office", "type": "remind", "args": {name: 1}} for name in ("uid", "user_id", "x")]
        return [(await yard.call("POST", "/jobs", body))[0] for body in bodies]

    await deploy(yard, first_release())
    new = await deploy(yard, second_release(name="remind"))
    assert await statuses() == [201, 201, 422]
    assert new.signature.decode_args(b'{"uid": 1}') == new.signature.decode_args(b'{"user_id": 1}')
    third = App("office", version="3")
    third.job(name="remind")(new.handler)
    await yard.register(third)
    assert await statuses() == [422, 201, 422]


def test_a_name_belongs_to_one_type():
    for keywords, message in [
        ({"aliases": ["remind"]}, "a name of type send_reminder already"),
        ({"name": "remind"}, "a name of type send_reminder already"),
        ({"aliases": ["echo"]}, "twice"),
        ({"aliases": "old"}, r'give a list, like \["old"\]'),
        ({"upgrade": shop.echo.handler}, "plain function"),
    ]:
        with pytest.raises(Invalid, match=message):
            second_release()[0].job(**keywords)(shop.echo.handler)


async def test_every_route_refuses_the_options_that_a_tasks_run_would_not_get(yard):
    office = App("office")
    office.queue("other")
    task = office.task(name="sync", queue=office.queue("own"))(shop.echo.handler)
    plain = App("office").job(name="sync")(shop.echo.handler)
    yard.push_async_callback(plain._client.close)
    await yard.register(office)
    conn = await yard.connect()
    for option in ({"tenant": "acme"}, {"owner": "crm"}, {"queue": "other"}):
        message = f"^{next(iter(option))}: to enqueue sync is to run that task now"
        for job_type in (task, plain, plain.options(conn=conn)):
            with pytest.raises(Invalid, match=message):
                await job_type.options(**option).enqueue()
        with pytest.raises(Exception, match=message):
            await conn.execute(
                "SELECT jobyard.enqueue('office', 'sync', '{}', $1::text)", encode(option).decode()
            )
    # As a handler's client of version 0.1.0 sends it.
    parent = await shop.echo.options(tenant="acme").enqueue()
    await (await yard.puppet()).take()
    job, origin = (
        {"app": "office", "type": "sync", "tenant": "acme"},
        {"caller": "nats:a", "started_by": "nats:a"},
    )
    request = {"origin": origin | {"parent": parent.id}, "key": "k", "jobs": [job]}
    [run] = (await yard.bus.request(subjects.client("office", "enqueue"), encode(request), Accepted)).ids
    answer = await conn.fetchval("SELECT jobyard.try_enqueue($1, $2)", encode([job]).decode(), parent.id)
    assert (await yard.facts([run], "tenant"), f"[{run}]" in answer) == ([None], True)
