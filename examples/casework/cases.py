"""What happens to a case as time passes."""

from casework.application import app
from casework.database import read_or_skip, write
from casework.mail import notify
from casework.patterns import enqueue_due
from jobyard import Context

_NOT_CLOSED = "state <> 'closed'"
_UNANSWERED = "state = 'open'"

# A case's jobs run one at a time and in order, while other cases go on. Without `attempts`, a queue's jobs
# would get only one.
in_lane_of_case = app.job(queue=app.queue("cases"), key_field="case_id", attempts=5, on_lost="retry")


@app.task(title="Case deadlines", group="scheduled", every=0, error_window="4h", error_pause="15m", slots=0)
async def case_deadlines(ctx: Context) -> int:
    """Escalates cases that are not closed by their deadline."""
    return await enqueue_due(
        ctx, escalate_case, "cases", "escalate_at", args=["id", "due"], where=_NOT_CLOSED
    )


@in_lane_of_case
async def escalate_case(ctx: Context, case_id: int, due: float) -> None:
    case = await read_or_skip(f"SELECT * FROM cases WHERE id = :id AND {_NOT_CLOSED}", id=case_id)
    await write("UPDATE cases SET priority = 'high' WHERE id = :id", id=case_id)
    await notify(case["tenant"], "supervisor", f"Case {case_id} is overdue: {case['title']}", due)


@app.task(title="Case reminders", group="scheduled", every=0, error_window="4h", error_pause="30m", slots=0)
async def case_reminders(ctx: Context) -> int:
    """Mails a case's owner at the time they asked to be reminded."""
    return await enqueue_due(ctx, remind_of_case, "cases", "remind_at", args=["id", "due"], where=_NOT_CLOSED)


@in_lane_of_case
async def remind_of_case(ctx: Context, case_id: int, due: float) -> None:
    case = await read_or_skip(f"SELECT * FROM cases WHERE id = :id AND {_NOT_CLOSED}", id=case_id)
    await notify(case["tenant"], "owner", f"Reminder of case {case_id}: {case['title']}", due)


@app.task(
    title="Service-level violations",
    group="scheduled",
    every=0,
    error_window="4h",
    error_pause="15m",
    slots=0,
)
async def case_violations(ctx: Context) -> int:
    """Flags and reports cases that got no answer in the agreed time."""
    return await enqueue_due(
        ctx, record_violation, "cases", "answer_by", args=["id", "due"], where=_UNANSWERED
    )


@in_lane_of_case
async def record_violation(ctx: Context, case_id: int, due: float) -> None:
    """An answer that came after the poll is late all the same, so the case's state does not matter."""
    case = await read_or_skip("SELECT * FROM cases WHERE id = :id", id=case_id)
    await write("UPDATE cases SET violated = TRUE WHERE id = :id", id=case_id)
    await notify(case["tenant"], "supervisor", f"Case {case_id} was not answered in time", due)
