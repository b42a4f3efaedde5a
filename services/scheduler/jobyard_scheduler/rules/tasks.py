"""What happens to a task when its definition changes, when it is due, and when its runs end."""

from jobyard.errors import Conflict, Forbidden
from jobyard.messages.events import EventName
from jobyard.messages.jobs import Origin
from jobyard.messages.outbox import PendingEvent
from jobyard_scheduler.rules import error_pause, letters
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.schedules import makes_runs, next_run_at, run_expires_at
from jobyard_scheduler.rules.task_state import TaskState
from jobyard_server.catalog.defined import Task


def state_of(changes: Changes, task: Task) -> TaskState:
    """Its state, brought in line with its definition if that has changed since it was last looked at."""
    state = changes.board.tasks.get(task.id) or TaskState(task_id=task.id, ticks_from=task.changed_at)
    if state.revision >= changes.catalog.revision_of(task):
        return state
    state.revision, settings = changes.catalog.revision_of(task), task.settings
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
            changes.unwanted_runs.append(state.run_id)
    if not (settings.auto_pause or task.problem):
        if state.paused_at and not state.suspended:
            announce(changes, task, "resumed")
        error_pause.end_pause(state, changes.now)
    replan(changes, task, state)
    return state


def replan(changes: Changes, task: Task, state: TaskState) -> None:
    """Call it after every change to a state."""
    state.next_run_at = next_run_at(task, state, changes.catalog.settings.cycle)
    changes.board.tasks[task.id] = changes.tasks[task.id] = state
    set_alarm(changes, task, state)


def set_alarm(changes: Changes, task: Task, state: TaskState) -> None:
    times = (state.next_run_at, run_expires_at(task, state))
    changes.board.alarms.set(task.id, min(filter(None, times), default=None))


def forget(changes: Changes, task_id: int) -> None:
    changes.board.alarms.set(task_id, None)
    if state := changes.board.tasks.pop(task_id, None):
        changes.tasks[task_id] = None
        changes.unwanted_runs += filter(None, [state.run_id])


def announce(changes: Changes, task: Task, event: EventName, run: Job | None = None, **facts: object) -> None:
    facts["task_id"] = task.id
    facts["job"], traceparent = (run.id, run.traceparent) if run else (None, None)
    data = {"app": changes.catalog.app, "name": task.name, "type": task.type, "tenant": task.tenant, **facts}
    present = {name: value for name, value in data.items() if value is not None}
    changes.events.append(PendingEvent("task", task.name, event, task.name, present, traceparent))


def check_run_now(changes: Changes, task: Task, origin: Origin) -> None:
    if not (changes.catalog.settings.allow_run_now or origin.admin):
        raise Forbidden(f"only admins may run task {task.name} now: its app has allow_run_now turned off")
    if not makes_runs(task, state := state_of(changes, task)):
        raise Conflict(f"task {task.name} is {_why_it_makes_no_runs(task, state)}")


def _why_it_makes_no_runs(task: Task, state: TaskState) -> str:
    if task.retired:
        return "retired"
    if task.problem:
        return "invalid"
    return "suspended: resume it" if state.suspended else "disabled: enable it"


def run_made(changes: Changes, task: Task, job: Job) -> None:
    """The job is now the task's one unfinished run."""
    state = state_of(changes, task)
    state.run_id, state.run_started_at, state.triggered_at = job.id, None, None
    replan(changes, task, state)


def run_started(changes: Changes, task: Task, job: Job) -> None:
    state = state_of(changes, task)
    if state.run_id == job.id and not state.run_started_at:
        state.run_started_at = changes.now
        replan(changes, task, state)


def run_taken_back(changes: Changes, task: Task) -> None:
    """Its first lease never began, so its run timeout has not either."""
    if (state := state_of(changes, task)).run_started_at:
        state.run_started_at = None
        replan(changes, task, state)


def has_failed(job: Job) -> bool | None:
    """None for a run that counts for nothing: canceled, skipped, or ended by its server's shutdown."""
    if job.state in ("canceled", "skipped") or (job.reason == "lost" and not job.losses):
        return None
    return job.state != "completed"


def run_ended(changes: Changes, task: Task, job: Job, oldest: error_pause.Tally | None) -> None:
    state, now = state_of(changes, task), changes.now
    state.run_id = state.run_started_at = None
    state.last_end_at = now
    if (failed := has_failed(job)) is not None:
        if task.settings.auto_pause:
            changes.tallies.append((task.id, state.runs, state.failures, now + task.settings.error_window))
        was_paused = state.paused_at is not None
        if verdict := error_pause.after_run(state, failed, now, task.settings, oldest):
            until = now + task.settings.error_pause if verdict == "paused" else None
            announce(changes, task, verdict, job, until=until)
            # A failed trial is no news, and would bring mail after every pause.
            if verdict == "suspended" or (verdict == "paused" and not was_paused):
                _notify(changes, task, job, suspended=verdict == "suspended")
    if job.state == "completed":
        state.last_success_at = now
        if job.more:
            _trigger(changes, task)
        for name in changes.catalog.followers.get(task.name, ()):
            if changes.catalog.after_of(name) == task.name:
                _trigger(changes, changes.catalog.tasks[name])
    replan(changes, task, state)


def resume(changes: Changes, task: Task) -> None:
    state = state_of(changes, task)
    if not (state.suspended or state.paused_at):
        raise Conflict(f"task {task.name} is neither paused nor suspended")
    state.suspended, state.streak, state.ticks_from, state.triggered_at = False, 0, changes.now, None
    error_pause.end_pause(state, changes.now)
    announce(changes, task, "resumed")
    replan(changes, task, state)


def _notify(changes: Changes, task: Task, run: Job, *, suspended: bool) -> None:
    app, to = changes.catalog.app, list(changes.catalog.settings.notify)
    if to:
        changes.letters.append(letters.of_stopped_task(app, to, task, run, changes.now, suspended=suspended))


def _trigger(changes: Changes, task: Task) -> None:
    if makes_runs(task, state := state_of(changes, task)):
        state.triggered_at = state.triggered_at or changes.now
        replan(changes, task, state)
