"""Work items: the steps of a workflow, each held by a role."""

from casework.application import app
from casework.database import DAY, read_or_skip, write
from casework.mail import notify
from casework.patterns import delete_old, enqueue_due
from jobyard import Context

_OPEN = "state = 'open'"


@app.task(
    title="Work item deadlines", group="scheduled", every=0, error_window="4h", error_pause="15m", slots=0
)
async def work_item_deadlines(ctx: Context) -> int:
    """Hands overdue work items to a supervisor."""
    return await enqueue_due(ctx, escalate_work_item, "work_items", "escalate_at", args=["id"], where=_OPEN)


@app.job
async def escalate_work_item(ctx: Context, item_id: int) -> None:
    await write(f"UPDATE work_items SET role = 'supervisor' WHERE id = :id AND {_OPEN}", id=item_id)


@app.task(
    title="Work item reminders", group="scheduled", every=0, error_window="4h", error_pause="30m", slots=0
)
async def work_item_reminders(ctx: Context) -> int:
    """Mails whoever holds a work item before it is overdue."""
    return await enqueue_due(
        ctx, remind_of_work_item, "work_items", "remind_at", args=["id", "due"], where=_OPEN
    )


@app.job
async def remind_of_work_item(ctx: Context, item_id: int, due: float) -> None:
    item = await read_or_skip(f"SELECT * FROM work_items WHERE id = :id AND {_OPEN}", id=item_id)
    await notify(item["tenant"], item["role"], f"Work item {item_id} is waiting for you", due)


@app.task(
    title="Stuck work items", group="maintenance", every="6h", error_window="1d", error_pause="1d", slots=0
)
async def terminate_stale_work_items(ctx: Context) -> int:
    """Gives up on work items after a week in error, so that their workflows go on."""
    return await enqueue_due(
        ctx,
        terminate_work_item,
        "work_items",
        f"failed_at + {7 * DAY}",
        args=["id"],
        where="state = 'error'",
        mark="state = 'terminating'",
    )


@app.job
async def terminate_work_item(ctx: Context, item_id: int) -> None:
    # The job can start before the task has marked its row.
    await write(
        "UPDATE work_items SET state = 'terminated', finished_at = :now"
        " WHERE id = :id AND state IN ('error', 'terminating')",
        id=item_id,
    )


@app.task(title="Old work items", group="maintenance", every="6h", error_window="1d", error_pause="1d")
async def delete_old_work_items(ctx: Context) -> int:
    """Removes work items 90 days after they finish."""
    return await delete_old(ctx, "work_items", "finished_at", keep=90 * DAY)
