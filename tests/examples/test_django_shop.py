"""The Django example, as its README runs it."""

from contextlib import suppress
from decimal import Decimal

import aiohttp

from tests.support import django_six
from tests.support.processes import ROOT, free_port
from tests.support.waiting import until

EXAMPLE = ROOT / "examples/django_shop"
CONNECTIONS = "FROM pg_stat_activity WHERE application_name = 'shop' AND datname = current_database()"


async def test_jobs_join_djangos_transactions_and_handlers_never_meet_a_stale_connection(yard):
    port = free_port()
    variables = {
        "SHOP_DATABASE_URL": yard.database_url,
        "DJANGO_SETTINGS_MODULE": "shop.settings",
        "PYTHONPATH": str(EXAMPLE),
    }

    def manage(*arguments):
        return django_six.start(yard, EXAMPLE / "manage.py", *arguments, **variables)

    async def order(quantity):
        with suppress(aiohttp.ClientConnectorError):
            async with yard.http.post(f"http://127.0.0.1:{port}/orders/tea/{quantity}") as response:
                return response.status, await response.json()

    async def enqueue(type, order_id):
        job = {"app": "webshop", "type": type, "args": {"order_id": order_id}, "attempts": 1}
        return (await yard.ok("POST", "/jobs", job))["id"]

    site = manage("runserver", "--noreload", f"127.0.0.1:{port}")
    for arguments in (["migrate"], ["loaddata", "products"]):
        assert await manage(*arguments).exit_code() == 0
    await django_six.executor(yard, "--slots", "2", **variables)

    assert await until(lambda: order(99)) == (409, {"error": "out of stock"})
    status, placed = await order(2)
    assert status == 201
    invoice, shipment = placed["jobs"]
    await yard.wait(shipment, "completed")
    assert (await yard.job(invoice))["result"] == "9.00"
    confirmation = int(placed["confirmation"])
    assert [job["id"] for job in (await yard.get("/jobs"))["items"]] == [confirmation, shipment, invoice]
    await yard.wait(confirmation, "completed")
    async with yard.http.get(f"http://127.0.0.1:{port}/confirmations/{confirmation}") as response:
        assert await response.json() == {
            "status": "SUCCESSFUL",
            "subject": f"Order {placed['order']}: 2 of tea",
        }
    shipped = "SELECT array_agg(total) FROM shop_order, shop_invoice WHERE shipped_at < now()"
    assert await yard.sql(shipped) == [Decimal("9.00")]

    # The plain handlers' processes have kept their connections, which now break.
    site.destroy()
    assert await yard.sql(f"SELECT bool_or(pg_terminate_backend(pid, 10000)) {CONNECTIONS}")
    for type in ("write_invoice", "ship"):
        await yard.wait(await enqueue(type, placed["order"]), "completed")

    # A coroutine that waits for a lock holds up no other, and is not canceled until its query has ended.
    locker = await yard.connect()
    await yard.sql("UPDATE shop_order SET shipped_at = NULL")
    await locker.execute("BEGIN; SELECT FROM shop_order FOR UPDATE")
    stuck = await enqueue("ship", placed["order"])
    await until(lambda: yard.sql(f"SELECT count(*) {CONNECTIONS} AND wait_event_type = 'Lock'"))
    await yard.act("cancel", stuck)
    await yard.wait(await enqueue("ship", 0), "completed")
    assert (await yard.job(stuck))["state"] == "running"
    await locker.execute("ROLLBACK")
    await yard.wait(stuck, "canceled")
    await until(lambda: yard.sql(f"SELECT count(*) = 1 {CONNECTIONS}"))
