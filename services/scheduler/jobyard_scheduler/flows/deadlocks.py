"""Refuses a child that would wait for its own flow, or for a flow that waits for that one."""

from jobyard.errors import Deadlock
from jobyard.messages.fields import UNFINISHED
from jobyard.messages.jobs import NewJob, Origin
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.rows import sql
from jobyard_scheduler.jobs.job import Job, Lane, unique_key_of
from jobyard_scheduler.jobs.keys import earlier_answers, keys_of_job


def origin_of_children(app: str, flow: Job) -> Origin:
    """As for an enqueue by the flow's handler, with which its children share their idempotency keys."""
    return Origin(caller=f"nats:{app}", started_by=flow.started_by, parent=flow.id)


async def check_can_end(turn: Turn, flow: Job, jobs: list[NewJob], *, is_undo: bool) -> None:
    """Their lanes must have been assigned. An undo job starts when its flow holds only its lane."""
    catalog, origin = turn.catalog, origin_of_children(turn.app, flow)
    lanes = {
        Lane(new.queue, (catalog.has_lanes_per_tenant(new.queue) and new.tenant) or "", new.key or "")
        for new in jobs
        if new.queue
    }
    keys = {
        task.id
        if (task := catalog.task_from_code(new.type))
        else unique_key_of(catalog, new.type, new.tenant, new.unique)
        for new in jobs
    } - {None}
    awaited = {each for new in jobs for each in new.depends_on or ()}
    if sent := [key for new in jobs for key in keys_of_job(catalog, new, origin)]:
        answers = await earlier_answers(await turn.connection(), turn.app, sent)
        awaited.update(each.ids[0] for each in answers.values())
    if not (lanes or keys or awaited):
        return
    ancestors = await sql.ancestors.value(await turn.connection(), id=flow.id) if flow.is_child else []
    for job in (flow, *await turn.load(ancestors)):
        whom = f"job {job.id}, which waits for it"
        if job.lane_role and job.lane in lanes:
            raise Deadlock(f"in its lane, this job would be behind {whom}: give it another queue or key")
        has_ended = job.state not in UNFINISHED or (is_undo and job is flow)
        if not has_ended and (job.unique(catalog) in keys or job.id in awaited):
            raise Deadlock(f"this job would depend on, or be a duplicate of, {whom}")
