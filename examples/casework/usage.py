"""What tenants use of the assistant's tools."""

from casework.application import app
from casework.database import DAY, write
from casework.patterns import BATCH, delete_old, more_if_full
from jobyard import Context


@app.task(title="Usage accounts", group="maintenance", every="1h", error_window="8h", error_pause="1d")
async def reconcile_usage(ctx: Context) -> int:
    """Counts each new usage event, once, toward its tenant's total."""
    batch = f"rowid IN (SELECT rowid FROM usage_events WHERE NOT counted ORDER BY rowid LIMIT {BATCH})"
    # Adding is not safe to repeat, so it shares a transaction with the marking.
    count = await write(
        f"""UPDATE tenants SET used_units = used_units + new.units
            FROM (SELECT tenant, sum(units) AS units FROM usage_events WHERE {batch} GROUP BY tenant) AS new
            WHERE new.tenant = tenants.tenant""",
        f"UPDATE usage_events SET counted = TRUE WHERE {batch}",
    )
    more_if_full(ctx, count)
    return count


@app.task(title="Old usage events", group="maintenance", every="1h", error_window="8h", error_pause="1d")
async def delete_old_usage_events(ctx: Context) -> int:
    """Removes usage events after 60 days, provided that they have been counted."""
    return await delete_old(ctx, "usage_events", "used_at", keep=60 * DAY, where="counted")
