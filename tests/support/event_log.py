"""What time and a failover do to the event log."""

import asyncio

from jobyard_scheduler.events.retention import expire_events
from tests.support.waiting import until
from tests.support.yard import ALL_PUBLISHED


async def expire_all(yard):
    """Makes every event a little older than the default retention, and waits until they are deleted."""
    await until(lambda: yard.sql(ALL_PUBLISHED))
    await yard.sql("UPDATE jobyard.event_log SET logged_at = logged_at - interval '7 days 1 minute'")
    # The scheduler's own loop looks only now and then.
    looking = asyncio.create_task(expire_events(yard.scheduler.service.database))
    await until(lambda: yard.sql("SELECT count(*) = 0 FROM jobyard.event_log"))
    looking.cancel()


async def lose_events_after(yard, position):
    """As a standby has the log that got no commit after the one with this position."""
    await until(lambda: yard.sql(ALL_PUBLISHED))
    await yard.sql(
        "WITH lost AS (DELETE FROM jobyard.event_log WHERE first_position > $1)"
        " UPDATE jobyard.event_log_state SET published = $1",
        position,
    )
