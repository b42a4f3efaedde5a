import pytest

from jobyard import App, Invalid
from jobyard.messages import subjects
from jobyard.messages.declarations import Declaration, Declared
from tests.support import shop
from tests.support.waiting import until


def release(version, attempts, extra=None):
    app = App("billing", version=version)

    @app.job(attempts=attempts)
    async def invoice(ctx, order: int): ...

    if extra:
        app.job(name=extra)(invoice.handler)
    return app


async def start(yard, app):
    await yard.register(app, "declare")
    server = await yard.puppet(app)
    await server.offer()
    await until(
        lambda: yard.sql(
            "SELECT awaited_until IS NULL FROM jobyard.releases WHERE release = $1", server.server.release
        )
    )
    return server


async def attempts(yard):
    return (await yard.get("/apps/billing/types/invoice"))["settings"]["attempts"]


@pytest.mark.parametrize("versions", [(None, None), ("1.9", "1.10"), ("zeta", "alpha")])
async def test_the_newest_running_release_gives_the_defaults_and_a_rollback_restores_the_old(yard, versions):
    old, new = release(versions[0], 3), release(versions[1], 7, extra="refund")
    await start(yard, old)
    newer_server = await start(yard, new)
    await start(yard, old)
    assert await attempts(yard) == 7
    await newer_server.crash()
    await until(
        lambda: yard.sql(
            "SELECT defaults @> '{\"attempts\": 3}' FROM jobyard.definitions WHERE name = 'invoice'"
        )
    )
    assert (await yard.job(await old.types["invoice"].enqueue(1)))["attempts"] == 3
    await yard.wait(await new.types["refund"].enqueue(1), "waiting", reason="no_server")


async def test_what_was_declared_stays_known_with_no_server(yard):
    app = release("1", 3)
    await (await start(yard, app)).crash()
    job = await yard.ok("POST", "/jobs", {"app": "billing", "type": "invoice", "args": {"order": 1}})
    await yard.wait(job["id"], "waiting", reason="no_server", attempts=3)
    await yard.register(release("2", 5))
    assert await attempts(yard) == 5
    await yard.register(app)
    assert await attempts(yard) == 3


async def test_an_older_server_hands_back_a_job_that_does_not_fit_and_is_not_given_it_again(yard):
    old, new = release("1", 3), release("2", 3)
    older, newer = await start(yard, old), await start(yard, new)
    job = await new.types["invoice"].enqueue(1)
    await older.finish(await older.take(), kind="unfit", error="unknown argument")
    assert await older.claim() == []
    lease = await newer.take()
    assert (lease.attempt, len((await yard.job(job))["history"])) == (1, 1)
    await newer.finish(lease, kind="unfit", error="unknown argument")
    await yard.wait(job, "failed", reason="arguments")


async def test_a_declaration_with_a_wrong_setting_is_refused_whole(yard):
    declaration = Declaration.of(None, [Declared(kind="type", name="invoice", defaults={"atempts": 3})])
    with pytest.raises(Invalid, match='type invoice: unknown setting "atempts": the nearest is "attempts"'):
        await yard.bus.request(subjects.settings("billing", "declare"), declaration.pack(), bool)
    assert (await yard.call("GET", "/apps/billing"))[0] == 404


async def test_a_registered_release_stays_in_force_when_an_older_executor_restarts(yard):
    await yard.register(release("2", 7))
    await start(yard, release("1", 3))
    assert await attempts(yard) == 7


@pytest.mark.parametrize("old_server_lives", [True, False])
async def test_a_task_that_a_deploy_turns_into_a_plain_type_takes_each_enqueue_as_a_job(
    yard, old_server_lives
):
    _, old = await yard.with_task(version="1", cron="@yearly")
    if old_server_lives:
        await old.offer()
        await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers WHERE app = 'office'"))
    new = App("office", version="2")
    sync = new.job(name="sync")(shop.echo.handler)
    await yard.register(new)
    ids = [(await sync.enqueue()).id, await yard.sql("SELECT jobyard.enqueue('office', 'sync')")]
    await until(lambda: yard.sql("SELECT count(*) = 0 FROM jobyard.inbox"))
    assert await (await yard.puppet(new)).drain() == ids


async def test_an_app_with_ten_thousand_types_can_be_declared_on_a_new_database(yard):
    """PostgreSQL then plans for an empty table, so a join of all types with all would never end."""
    types = [Declared(kind="type", name=f"type_{number}", defaults={}) for number in range(10_000)]
    await yard.bus.request(subjects.settings("billing", "declare"), Declaration.of(None, types).pack(), bool)
    assert (await yard.get("/apps/billing/types/type_9999"))["name"] == "type_9999"
