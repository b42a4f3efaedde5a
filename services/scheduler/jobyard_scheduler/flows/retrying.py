"""Works out what is left of a flow that is rerun from one of its calls."""

from msgspec.structs import replace

from jobyard.errors import Conflict, Invalid
from jobyard.names import quoted, unknown
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.flow import Children, Flow
from jobyard_scheduler.flows.rows import sql
from jobyard_scheduler.jobs.job import Job


async def rewound(turn: Turn, job: Job, name: str) -> Flow:
    """Without that call and all after it. A `run_all` stays, for the sake of its children that completed."""
    if not (flow := job.flow):
        raise Invalid(f"from_step: job {job.id} has made no durable calls")
    if flow.has_children:
        raise Conflict(f"cannot rerun job {job.id} from a step while its children run: cancel it first")
    calls = await sql.calls.rows(await turn.connection(), job_id=job.id)
    if not (call := next((each for each in calls if each["name"] == name), None)):
        raise Invalid("from_step: " + unknown("call", name, (each["name"] for each in calls)))
    if flow.has_begun_undo and call["position"]:
        raise Conflict(
            f"cannot retry job {job.id} from {quoted(name)}: its undo has begun, so it can only start over."
            " Retry it without from_step"
        )
    children = None
    if call["kind"] == "run_all" and call["children"] and not flow.has_begun_undo:
        children = Children(call["position"], call["children"], call["children"], call["counts"])
    kept = calls[: call["position"] + bool(children)]
    left = Flow(
        len(kept), kept[-1]["size"] if kept else 0, flow.release, flow.restarts + 1, children=children
    )
    return replace(
        left,
        undo=sum(each["kind"] == "undo" and each["children"] == 1 for each in kept),
        passed_over=[each for each in flow.passed_over if each < call["position"]],
    )
