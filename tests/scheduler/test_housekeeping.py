from tests.support import shop
from tests.support.waiting import until


async def test_records_go_once_they_have_served_and_not_before(yard):
    old = await shop.echo.options(idempotency_key="old").enqueue()
    await old.cancel()
    young = await shop.echo.options(idempotency_key="young").enqueue()
    await yard.scheduler.stop()
    await yard.sql("UPDATE jobyard.receipts SET created_at = now() - interval '24 hours 1 minute'")
    await yard.sql("UPDATE jobyard.totals SET minute = minute - interval '26 hours'")
    await yard.sql(
        "UPDATE jobyard.receipts SET created_at = now() - interval '23 h' WHERE ids = $1", [young.id]
    )
    await yard.start_scheduler()
    await until(lambda: yard.sql("SELECT count(*) = 0 FROM jobyard.totals"))
    assert not (await shop.echo.options(idempotency_key="old").enqueue()).existing
    assert (await shop.echo.options(idempotency_key="young").enqueue()).existing
