"""What happens to a task when its definition changes, when it is due, and when its runs end."""

from datetime import timedelta

from jobyard.errors import Conflict, Forbidden
from jobyard.messages.events import EventName
from jobyard.messages.jobs import Origin
from jobyard.messages.outbox import PendingEvent
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.mail import emails
from jobyard_scheduler.tasks import error_pause
from jobyard_scheduler.tasks.schedules import makes_runs, next_run_at, run_expires_at
from jobyard_scheduler.tasks.state import TaskState
from jobyard_server.catalog.defined import Task


def state_of(turn: Turn, task: Task) -> TaskState:
    """Its state, brought in line with its definition if that has changed since it was last looked at."""
    state = turn.state.tasks.get(task.id) or TaskState(task_id=task.id, ticks_from=task.changed_at)
    if state.revision >= turn.catalog.revision_of(task):
        return state
    state.revision, settings = turn.catalog.revision_of(task), task.settings
    schedule = (
        f"{settings.cron} {settings.timezone}"
        if settings.enabled and not (task.retired or task.problem)
        else None
    )
    if schedule != state.schedule:
        # Neither a new schedule nor enabling makes up for what has passed.
        state.schedule, state.ticks_from = schedule, task.changed_at
        state.triggered_at = state.triggered_at if schedule else None
        if state.run_id and (task.retired or not settings.enabled):
            turn.unwanted_runs.append(state.run_id)
    if not (settings.auto_pause or task.problem):
        if state.paused_at and not state.suspended:
            announce(turn, task, "resumed")
        error_pause.end_pause(state, turn.now)
    replan(turn, task, state)
    return state


def replan(turn: Turn, task: Task, state: TaskState) -> None:
    """Call it after every change to a state."""
    state.next_run_at = next_run_at(task, state, turn.catalog.settings.cycle)
    turn.state.tasks[task.id] = turn.tasks[task.id] = state
    set_alarm(turn, task, state)


def set_alarm(turn: Turn, task: Task, state: TaskState) -> None:
    times = (state.next_run_at, run_expires_at(task, state))
    turn.state.alarms.set(task.id, min(filter(None, times), default=None))


def forget(turn: Turn, task_id: int) -> None:
    turn.state.alarms.set(task_id, None)
    if state := turn.state.tasks.pop(task_id, None):
        turn.tasks[task_id] = None
        turn.unwanted_runs += filter(None, [state.run_id])


def announce(turn: Turn, task: Task, event: EventName, run: Job | None = None, **facts: object) -> None:
    facts["task_id"] = task.id
    facts["job"], traceparent = (run.id, run.traceparent) if run else (None, None)
    data = {"app": turn.app, "name": task.name, "type": task.type, "tenant": task.tenant, **facts}
    present = {name: value for name, value in data.items() if value is not None}
    turn.events.append(PendingEvent("task", task.name, event, task.name, present, traceparent))


def check_run_now(turn: Turn, task: Task, origin: Origin) -> None:
    if not (turn.catalog.settings.allow_run_now or origin.admin):
        raise Forbidden(f"only admins may run task {task.name} now: its app has allow_run_now turned off")
    if not makes_runs(task, state := state_of(turn, task)):
        raise Conflict(f"task {task.name} is {_why_it_makes_no_runs(task, state)}")


def _why_it_makes_no_runs(task: Task, state: TaskState) -> str:
    if task.retired:
        return "retired"
    if task.problem:
        return "invalid"
    return "suspended: resume it" if state.suspended else "disabled: enable it"


def run_moved(turn: Turn, task: Task, job: Job) -> None:
    """The job is the task's one unfinished run. Its run timeout counts from its first start that began.

    The clock stands still while a flow waits.
    """
    state = state_of(turn, task)
    before = state.run_id, state.run_started_at
    if state.run_id != job.id:
        state.run_id, state.run_started_at, state.triggered_at = job.id, None, None
    if job.state == "running":
        ran = timedelta(seconds=job.flow.ran_seconds if job.flow else 0)
        state.run_started_at = state.run_started_at or turn.now - ran
    elif not job.started_at or (job.flow and (job.flow.resumes or job.reason == job.flow.wait is not None)):
        state.run_started_at = None
    if (state.run_id, state.run_started_at) != before:
        replan(turn, task, state)


def set_aside(turn: Turn, task: Task) -> None:
    """Suspends a task that makes turns fail. That needs neither its schedule nor a run."""
    state = turn.state.tasks.get(task.id) or TaskState(task_id=task.id, ticks_from=task.changed_at)
    state.suspended, state.revision = True, turn.catalog.revision_of(task)
    announce(turn, task, "suspended")
    replan(turn, task, state)


def has_failed(job: Job) -> bool | None:
    """None for a run that counts for nothing: canceled, skipped, or ended by its server's shutdown."""
    if job.state in ("canceled", "skipped") or (job.reason == "lost" and not job.losses):
        return None
    return job.state != "completed"


def run_ended(
    turn: Turn, task: Task, job: Job, oldest: error_pause.Tally | None, *, wants_more: bool
) -> None:
    state, now = state_of(turn, task), turn.now
    state.run_id = state.run_started_at = None
    state.last_end_at = now
    if (failed := has_failed(job)) is not None:
        if task.settings.auto_pause:
            turn.tallies.append((task.id, state.runs, state.failures, now + task.settings.error_window))
        was_paused = state.paused_at is not None
        if verdict := error_pause.after_run(state, failed, now, task.settings, oldest):
            until = now + task.settings.error_pause if verdict == "paused" else None
            announce(turn, task, verdict, job, until=until)
            # A failed trial is no news, and would bring mail after every pause.
            if verdict == "suspended" or (verdict == "paused" and not was_paused):
                _notify(turn, task, job, suspended=verdict == "suspended")
    if job.state == "completed":
        state.last_success_at = now
        if wants_more:
            _trigger(turn, task)
        for name in turn.catalog.followers.get(task.name, ()):
            if turn.catalog.after_of(name) == task.name:
                _trigger(turn, turn.catalog.tasks[name])
    replan(turn, task, state)


def resume(turn: Turn, task: Task) -> None:
    state = state_of(turn, task)
    if not (state.suspended or state.paused_at):
        raise Conflict(f"task {task.name} is neither paused nor suspended")
    state.suspended, state.streak, state.ticks_from, state.triggered_at = False, 0, turn.now, None
    error_pause.end_pause(state, turn.now)
    announce(turn, task, "resumed")
    replan(turn, task, state)


def _notify(turn: Turn, task: Task, run: Job, *, suspended: bool) -> None:
    app, to = turn.app, list(turn.catalog.settings.notify)
    if to:
        turn.emails.append(emails.of_stopped_task(app, to, task, run, turn.now, suspended=suspended))


def _trigger(turn: Turn, task: Task) -> None:
    if makes_runs(task, state := state_of(turn, task)):
        state.triggered_at = state.triggered_at or turn.now
        replan(turn, task, state)
