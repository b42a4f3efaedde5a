"""A client written for 0.1.0. In each round it makes every kind of call, and prints its parcel's id."""

import asyncio
import os
import secrets

import asyncpg
import pytest

from jobyard import Invalid, JobFailed
from tests.upgrade.depot import add, app, gate, parcel, plain


async def one_round(conn):
    mark = secrets.token_hex(4)
    sent = await parcel.options(conn=conn, idempotency_key=mark).enqueue(value=mark)
    again = await parcel.options(conn=conn, idempotency_key=mark).enqueue(value=mark)
    assert (again.id, again.existing, await sent.result()) == (sent.id, True, mark)
    assert await (await add.options(conn=conn, depends_on=[sent]).enqueue(a=2**70, b=1)).result() == 2**70 + 1
    with pytest.raises(Invalid, match="ledger"):
        await plain.options(conn=conn, queue="legder").enqueue()

    stopped = await plain.options(conn=conn, unique=mark).enqueue(value=mark, waits_until=mark)
    assert (await plain.options(conn=conn, unique=mark).enqueue()).id == stopped.id
    await stopped.cancel(note="not now")
    with pytest.raises(JobFailed, match="canceled"):
        await stopped.result()
    gate(mark).touch()
    await stopped.retry()
    assert await stopped.result() == mark

    later = plain.options(tenant=mark, delay="1h")
    assert await app.enqueue_many(later.prepare(value=number) for number in range(3)) == 3
    print("canceled", await app.cancel_jobs(tenant=mark))
    assert await app.cancel_jobs(tenant=mark) == 0
    print("sent", sent.id, flush=True)


async def main():
    url = os.environ.get("CUSTOMER_DATABASE_URL")
    conn = await asyncpg.connect(url) if url else None
    while not gate("closing_time").exists():
        await one_round(conn)
        await asyncio.sleep(0.2)
    await app.close()


asyncio.run(main())
