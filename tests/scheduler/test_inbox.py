"""How jobs that are enqueued by SQL come to the schedulers' notice."""

import asyncio

from jobyard_scheduler.jobs.inbox_poll import poll_inbox
from jobyard_server.database.pool import Database
from tests.support import shop
from tests.support.waiting import until

ENQUEUE = "SELECT jobyard.enqueue($1, $2)"


async def test_a_job_can_be_enqueued_in_a_prepared_transaction(yard):
    caller, server = await yard.connect(), await yard.puppet()
    await caller.execute("BEGIN")
    prepared = await caller.fetchval(ENQUEUE, "shop", "echo")
    await caller.execute("PREPARE TRANSACTION 'order'")
    later = await caller.fetchval(ENQUEUE, "shop", "echo")
    assert (await server.run()).job_id == later
    await caller.execute("COMMIT PREPARED 'order'")
    assert (await server.run()).job_id == prepared


async def test_each_commit_wakes_its_own_app_once_however_long_its_transaction_was_open(bare_yard):
    yard, woken = bare_yard, []
    await yard.start_settings()
    await yard.register(shop.app)
    slow, undone, database = await yard.connect(), await yard.connect(), Database(yard.database_url, "test")
    yard.callback(database.close)
    yard.callback(asyncio.create_task(poll_inbox(database, woken.append)).cancel)
    await until(lambda: woken)
    assert woken.pop() is None
    for connection in (slow, undone):
        await connection.execute("BEGIN")
        await connection.execute(ENQUEUE, "shop", "echo")

    await yard.sql(ENQUEUE, "system", "send_mail")
    await until(lambda: woken)
    await slow.execute("COMMIT")
    await until(lambda: len(woken) > 1)
    await undone.execute("ROLLBACK")
    await yard.sql(ENQUEUE, "system", "send_mail")
    await until(lambda: len(woken) > 2)
    assert woken == ["system", "shop", "system"]


async def test_the_poll_reads_none_of_the_entries_that_it_has_seen(bare_yard):
    """An old snapshot would keep them in the index. The poll's plan is made while the table is empty."""
    await bare_yard.start_settings()
    await bare_yard.register(shop.app)
    connection, poll = await bare_yard.connect(), "SELECT * FROM jobyard.inbox_arrivals($1)"
    await connection.execute("ANALYZE jobyard.inbox")
    _, snapshot = await connection.fetchrow(poll, None)
    for _ in range(2):
        await connection.execute("SELECT jobyard.enqueue('shop', 'echo') FROM generate_series(1, 500)")
        apps, snapshot = await connection.fetchrow(poll, snapshot)
        assert apps == ["shop"]

    entries_read = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = 'jobyard'::regnamespace AND relname LIKE 'inbox%'
    """
    await connection.execute(ENQUEUE, "shop", "echo")
    async with connection.transaction():
        before = await connection.fetchval(entries_read)
        assert (await connection.fetchrow(poll, snapshot))["apps"] == ["shop"]
        assert await connection.fetchval(entries_read) - before == 1
