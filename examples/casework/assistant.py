"""An assistant's conversations, results and briefings."""

from casework.application import app
from casework.database import DAY, write
from casework.patterns import BATCH, delete_old, enqueue_recurring, more_if_full
from jobyard import Context


@app.task(
    title="Assistant briefings",
    group="maintenance",
    every="30m",
    error_window="4h",
    error_pause="1d",
    slots=0,
)
async def assistant_scans(ctx: Context) -> int:
    """Has the assistant sum up each user's open work once a day."""
    return await enqueue_recurring(ctx, brief_user, "users", "scan_at", args=["id"], seconds=DAY)


@app.job(priority="low")
async def brief_user(ctx: Context, user_id: int) -> None:
    await write(
        """UPDATE users SET briefing = 'Open work items: ' || (
               SELECT count(*) FROM work_items
               WHERE (tenant, role, state) = (users.tenant, users.role, 'open')
           ) WHERE id = :id""",
        id=user_id,
    )


@app.task(
    title="Undelivered assistant results",
    group="maintenance",
    every="30m",
    error_window="4h",
    error_pause="30m",
)
async def redeliver_assistant_results(ctx: Context) -> int:
    """Posts the results that found their conversation busy, if it is free now."""
    batch = f"""SELECT pending_results.rowid FROM pending_results JOIN conversations ON id = conversation_id
                WHERE busy_until <= :now ORDER BY 1 LIMIT {BATCH}"""
    # One transaction, so each result is posted exactly once.
    count = await write(
        f"INSERT INTO messages SELECT * FROM pending_results WHERE rowid IN ({batch}) ORDER BY rowid",
        f"DELETE FROM pending_results WHERE rowid IN ({batch})",
    )
    more_if_full(ctx, count)
    return count


@app.task(title="Expired conversations", group="maintenance", every="6h", error_window="1d", error_pause="1d")
async def delete_expired_conversations(ctx: Context) -> int:
    """Removes conversations with the assistant, and their messages, once they expire."""
    return await delete_old(ctx, "conversations", "expires_at")


@app.task(
    title="Expired assistant details", group="maintenance", every="30m", error_window="4h", error_pause="3d"
)
async def delete_expired_assistant_details(ctx: Context) -> int:
    """Removes the assistant's working notes once they expire."""
    return await delete_old(ctx, "assistant_details", "expires_at")
