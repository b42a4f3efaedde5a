"""The buttons that a job's state allows, and those for many jobs at once."""

from datetime import UTC, datetime
from typing import Any

from jobyard.messages.api import Job, JobSummary
from jobyard.messages.commands import BulkVerb, Verb, expected_state
from jobyard_overview.dashboard.buttons import Button, button
from jobyard_overview.dashboard.formats import indented
from jobyard_overview.dashboard.visit import Visit
from jobyard_overview.routes import actions, bulk
from jobyard_server.catalog.catalog import Catalog

_MAY_REPEAT = "Nobody knows how far it got on its lost server, so its effects may happen twice."
_STARTS_OVER = "Its undo jobs have run, so it forgets all of its calls and starts over."
_ENDS_FLOW = "Its unfinished children are canceled, and then its undo jobs run, if it has any."
_DONE: dict[BulkVerb, str] = {
    "retry": "Retried",
    "start": "Ended the wait of",
    "cancel": "Canceled",
    "skip": "Skipped",
    "delete": "Deleted",
}
_ADVICE: dict[BulkVerb, str] = {
    "retry": "They go back in line with fresh attempts. What earlier attempts did may happen again.",
    "start": "They no longer wait for a start time or a retry. Limits, pauses and lanes still hold.",
    "cancel": "Waiting jobs are taken out, and running ones are stopped.",
    "skip": "They never run, and their lanes go on. They stay in the history.",
    "delete": "They leave their lines and lanes, and stay in the history. Running handlers are not stopped.",
}


def allowed(visit: Visit, job: JobSummary, catalogs: dict[str, Catalog]) -> list[Verb]:
    verbs = [verb for verb in _by_state(job, catalogs) if not (verb == "retry" and job.obstacle_to_retry)]
    if job.app in catalogs and not visit.caller.may_hold_up(catalogs[job.app], job.queue):
        return [verb for verb in verbs if not actions.holds_up_lane(job, verb)]
    return verbs


def _by_state(job: JobSummary, catalogs: dict[str, Catalog]) -> list[Verb]:
    """As the scheduler decides it. If the job has moved on meanwhile, the scheduler says so."""
    if job.state == "waiting":
        if job.reason == "unknown":
            return ["retry", "skip", "cancel", "delete"]
        is_early = job.run_at and job.run_at > datetime.now(UTC)
        start: list[Verb] = ["start"] if is_early and job.reason not in ("signal", "children") else []
        return [*start, "resume" if job.paused else "pause", "set_priority", "skip", "cancel", "delete"]
    if job.state == "running":
        catalog = catalogs.get(job.app)
        defined = catalog and (catalog.tasks.get(job.task or "") or catalog.types.get(job.type))
        return ["cancel", "delete"] if defined and defined.settings.cancelable else ["delete"]
    if job.blocking:
        return ["retry", "skip", "delete"]
    return [] if job.state == "completed" else ["retry"]


def job_buttons(visit: Visit, job: JobSummary, catalogs: dict[str, Catalog], *only: Verb) -> list[Button]:
    verbs = [verb for verb in allowed(visit, job, catalogs) if not only or verb in only]
    found = [each for verb in verbs for each in _button(visit.at(id=job.id), job, verb)]
    for each in found:
        each.guard = {"if_state": expected_state(job.state, job.reason), **each.guard}
    return found


def most_urgent_button(visit: Visit, job: JobSummary) -> list[Button]:
    done = f"Job {job.id} now has priority 0"
    found = button(visit.at(id=job.id), actions.change_job, "Move to the front", done, body={"priority": 0})
    return found if job.priority else []


def edit_arguments(visit: Visit, job: Job) -> list[Button]:
    state = expected_state(job.state, job.reason)
    if state not in ("waiting", "failed", "timed_out"):
        return []
    advice = "Its next attempt gets them." if state == "waiting" else "It runs again only when you retry it."
    return button(
        visit.at(id=job.id),
        actions.change_job,
        "Edit",
        f"Changed the arguments of job {job.id}",
        question=f"Correct the arguments of job {job.id}",
        advice=advice + (" It stays in its lane, whatever they are." if job.queue else ""),
        confirm="Save",
        fields="args",
        values={"args": indented(job.args)},
        guard={"if_state": state, "if_args": job.args_checksum},
    )


def bulk_buttons(visit: Visit, wanted: dict[str, Any], *only: BulkVerb) -> list[Button]:
    """For all that match. The dialog's question gets its count from a dry run."""
    return [
        each
        for verb, done in _DONE.items()
        if not only or verb in only
        for each in button(
            visit,
            bulk.act_in_bulk,
            verb.capitalize(),
            done,
            body={"action": verb, "filter": wanted},
            advice=_ADVICE[verb],
            fields="note" if verb in ("cancel", "skip") else "",
            danger=verb not in ("retry", "start"),
        )
    ]


def _button(visit: Visit, job: JobSummary, verb: Verb) -> list[Button]:
    name, is_running = f"job {job.id}", job.state == "running"
    lane_goes_on = " Its lane goes on." if job.queue else ""
    has_run = job.attempt or job.reason == "unknown"
    not_run = "It does not run again, and what it has done is not undone." if has_run else "It does not run."
    not_run = _ENDS_FLOW if job.flow and not job.finished_at else not_run

    def asking(label: str, advice: str, **how: Any) -> dict[str, Any]:
        return {"question": f"{label} {name}?", "advice": advice, "confirm": f"{label} job"} | how

    match verb:
        case "retry":
            warning = asking("Retry", _MAY_REPEAT, danger=True) if job.reason == "unknown" else {}
            if job.flow and job.flow.has_begun_undo:
                warning = asking("Retry", _STARTS_OVER, danger=True)
            return button(visit, actions.retry_job, "Retry", f"Retried {name}", **warning)
        case "pause":
            return button(visit, actions.pause_job, "Pause", f"Paused {name}")
        case "resume":
            return button(visit, actions.resume_job, "Resume", f"Resumed {name}")
        case "set_priority":
            how = {"question": f"Change the priority of {name}", "values": {"priority": job.priority}}
            how["guard"], done = {"if_priority": job.priority}, f"Changed the priority of {name}"
            return button(visit, actions.change_job, "Change priority", done, fields="priority", **how)
        case "skip":
            how = asking("Skip", f"{not_run} It stays in the history.{lane_goes_on}", fields="note")
            return button(visit, actions.skip_job, "Skip", f"Skipped {name}", **how)
        case "cancel":
            advice = "Its handler is stopped. What it has done is not undone." if is_running else not_run
            advice = f"Its handler is stopped. {_ENDS_FLOW}" if is_running and job.flow else advice
            how = asking("Cancel", advice, fields="cancel", danger=True)
            return button(visit, actions.cancel_job, "Cancel", f"Canceled {name}", **how)
        case "start":
            return button(visit, actions.start_job, "Start now", f"Ended the wait of {name}")
        case "set_args" | "retry_children" | "end_back_off":
            # Only a job's own page has its arguments, children and explanation: see `edit_arguments`.
            return []
        case "delete":
            advice = "Its handler is not stopped: to stop it, cancel the job." if is_running else not_run
            how = asking("Delete", f"{advice} It stays in the history.{lane_goes_on}", danger=True)
            return button(visit, actions.delete_job, "Delete", f"Deleted {name}", **how)
