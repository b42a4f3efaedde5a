"""Stores the durable calls in an offer's reports. Each comes again until its answer has arrived."""

from msgspec.structs import replace

from jobyard import limits
from jobyard.errors import Deadlock, Invalid, Refused
from jobyard.messages.codec import decode
from jobyard.messages.flows import Answer, Call
from jobyard.messages.jobs import NewJob
from jobyard.messages.leases import Offer
from jobyard.names import quoted
from jobyard.values import storable
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows import rules
from jobyard_scheduler.flows.changes import NewChild, UsedSignal
from jobyard_scheduler.flows.deadlocks import check_can_end
from jobyard_scheduler.flows.flow import Flow
from jobyard_scheduler.flows.signals import with_untaken
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.new_jobs import as_run
from jobyard_server.catalog.queueing import assign_lane

# So that a turn, which takes children up to a number of bytes, takes some 50,000 dependencies at most.
_BYTES_OF_A_DEPENDENCY = 160


async def store_calls(turn: Turn, offer: Offer) -> list[Answer]:
    reports = [each for each in offer.reports if each.call and turn.state.attempt(each.job_id, each.token)]
    calls = {each.job_id: each.call for each in reports if each.call}
    waits = {job_id: call.signals for job_id, call in calls.items() if rules.begins_to_wait(call)}
    signaled, answers = await with_untaken(turn, waits), []
    for job_id, call in calls.items():
        job = turn.state.leased[job_id]
        assert job.lease
        answers.append(answer := Answer(job.lease.token))
        try:
            if call.position >= (job.flow.calls if job.flow else 0):
                await _store(turn, job, call, offer.server.release, job_id in signaled)
        except (Refused, Deadlock) as refusal:
            answer.error, answer.deadlock = str(refusal), isinstance(refusal, Deadlock)
    return answers


async def _store(turn: Turn, job: Job, call: Call, release: str, has_signal: bool) -> None:
    rules.check_call(job, job.flow or Flow(), call)
    if call.signal_id and call.error:
        error = storable(call.error, limits.ERROR_CHARS)
        turn.flows.used_signals.append(UsedSignal(job.id, call.signal_id, "set_aside", error))
        return
    if call.signal_id:
        turn.flows.used_signals.append(UsedSignal(job.id, call.signal_id, "taken", None))
    if call.jobs and not call.error_type:
        await _store_page(turn, job, call)
    if not call.more:
        after, row = rules.after_call(job, call, turn.now, release, has_signal)
        turn.flows.calls[job.id, call.position] = row
        change(turn, job, after)
    elif not job.flow:
        # Retention deletes stored pages of children only for a job that is marked as a flow.
        change(turn, job, replace(job, flow=Flow()))


async def _store_page(turn: Turn, job: Job, call: Call) -> None:
    page, is_undo = {}, call.kind == "undo"
    for number, raw in enumerate(call.jobs, call.first):
        try:
            page[number] = _checked(turn, decode(raw, NewJob, "option"))
        except Invalid as error:
            raise Invalid(f"job {number + 1:,}: {error}" if call.kind == "run_all" else str(error)) from None
    await check_can_end(turn, job, list(page.values()), is_undo=is_undo)
    for (number, new), raw in zip(page.items(), call.jobs, strict=True):
        key = job.id, call.position, number
        size = len(raw) + _BYTES_OF_A_DEPENDENCY * len(new.depends_on or ())
        turn.flows.new_children[key] = NewChild(*key, size, is_undo, new.type, raw)


def _checked(turn: Turn, new: NewJob) -> NewJob:
    """Refuses a job that cannot be a child. Returns it with its lane assigned."""
    if new.app != turn.app:
        raise Invalid(
            f"a flow of {turn.app} cannot make a job of the app {quoted(new.app)}: enqueue it in a step,"
            " and let it send a signal"
        )
    if new.ref or any(isinstance(each, str) for each in new.depends_on or ()):
        raise Invalid("ref: children cannot depend on each other: make them in calls of their own")
    new.check_args()
    assign_lane(turn.catalog, new)
    if task := turn.catalog.task_from_code(new.type):
        task.check_run(new, is_from_handler=True)
        return as_run(turn, task, new)
    return new
