"""Workflow instances, which go through the table `steps` with one work item for each."""

from casework.application import app
from casework.database import DAY, write, write_each
from casework.patterns import changed, delete_old, enqueue_due
from jobyard import Context


@app.task(title="Workflow timers", group="scheduled", every=0, error_window="4h", error_pause="15m", slots=0)
async def scheduled_workflows(ctx: Context) -> int:
    """Starts planned workflows, and moves running ones on to their next step."""
    starts = await enqueue_due(ctx, start_workflow, "instances", "start_at", args=["id"])
    return starts + await enqueue_due(ctx, evaluate_workflow, "instances", "evaluate_at", args=["id"])


@app.job
async def start_workflow(ctx: Context, instance_id: int) -> None:
    await write(
        "UPDATE instances SET state = 'running', evaluate_at = :now WHERE id = :id AND state = 'planned'",
        id=instance_id,
    )


@app.job
async def evaluate_workflow(ctx: Context, instance_id: int) -> None:
    """Safe to repeat: the work item that one evaluation opens keeps the next from moving on."""
    await write(
        """UPDATE instances SET step = step + 1 WHERE id = :id AND state = 'running'
           AND NOT EXISTS (SELECT * FROM work_items WHERE instance_id = :id AND finished_at IS NULL)""",
        """INSERT INTO work_items (tenant, instance_id, step, role, remind_at, escalate_at)
           SELECT tenant, id, step, role, :now + seconds_allowed / 2, :now + seconds_allowed
           FROM instances JOIN steps USING (step) WHERE id = :id AND state = 'running'
           ON CONFLICT DO NOTHING""",
        """UPDATE instances SET state = 'finished', finished_at = :now
           WHERE id = :id AND state = 'running' AND step > (SELECT max(step) FROM steps)""",
        id=instance_id,
    )


@app.task(title="Workflow reports", group="scheduled", every=0, error_window="4h", error_pause="15m")
async def replicate_workflow_data(ctx: Context) -> int:
    """Keeps the report table in step with the workflow instances."""
    async with changed(ctx, "instances", reader="reports") as rows:
        await write_each(
            "REPLACE INTO instance_reports"
            " SELECT id, tenant, workflow, state, step FROM instances WHERE id = :id",
            rows,
        )
    return len(rows)


@app.task(title="Old workflows", group="maintenance", every="6h", error_window="1d", error_pause="1d")
async def delete_old_instances(ctx: Context) -> int:
    """Removes workflow instances a year after they finish. Their reports stay."""
    return await delete_old(ctx, "instances", "finished_at", keep=365 * DAY)
