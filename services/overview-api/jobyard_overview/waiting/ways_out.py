"""What an explanation adds to a job's status: what else holds it back, and what would start it sooner."""

from math import inf

from jobyard.names import counted
from jobyard_overview.access import Caller
from jobyard_overview.waiting.facts import Facts
from jobyard_overview.waiting.forecast import Forecast, Outlook
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.limits.kinds import Gate
from jobyard_server.limits.words import allowance, subject_of
from jobyard_server.situation import Situation

_ADVICE = {
    "scheduled": "It will start by itself, unless someone starts it sooner or cancels it",
    "debounce": "It will have the latest arguments. To end its wait, start it now",
    "retry": "Mend the cause meanwhile. You can then start it at once, or else cancel it",
    "dependency": "It will start by itself once all that it depends on have ended",
    "queue": "A lane runs one job at a time; to move it up, skip or delete those before it",
    "blocked": "The lane goes on when someone retries, skips or deletes that job",
    "unknown": "Check what it has done, then retry, skip or delete it",
}
_STUCK = {
    "dependency": "One of the jobs that it depends on cannot start: see why that one waits",
    "queue": "A job ahead of it cannot start: see why that one waits, or skip it",
}


def way_out(caller: Caller, reason: str | None, job: Facts, forecast: Forecast, outlook: Outlook) -> str:
    catalog = forecast.situation.catalogs[job["app"]]
    ahead, is_stuck, servers = outlook.ahead, outlook.seconds == inf, forecast.servers_for(job)
    at_least = "At least " if outlook.has_more_ahead else ""
    jobs_ahead = (
        f"{at_least}{counted(ahead, 'job')} {'is' if ahead == 1 else 'are'} ahead of it. " if ahead else ""
    )
    if reason == "queue" and ahead == 1 and not at_least:
        # Its status has named that job.
        jobs_ahead = ""
    match reason:
        case "no_slot" if servers and not forecast.is_taken(job):
            return (
                f"{jobs_ahead}Its servers have reached their cap on waiting handlers: so many handlers there"
                f" await other jobs that they take no more jobs of {job['type']} for now."
                " To start it sooner, see why the awaited jobs have not ended, or add executors"
            )
        case "no_slot":
            slots, is_next = sum(each["slots"] for each in servers), ahead == 0 and not at_least
            shared = f"{counted(slots, 'slot')} on {counted(len(servers), 'server')}"
            flood = "More urgent jobs come faster than those can run them. " if is_stuck else ""
            return (
                f"{'It is next. ' if is_next else jobs_ahead}Its type has {shared}. {flood}"
                "To start it sooner, raise its priority or add executors"
            )
        case "no_server":
            return _missing_server(job, forecast)
        case "concurrency_limit" | "rate_limit":
            return jobs_ahead + _limit(reason, job, forecast.situation)
        case "paused":
            return _pauses(caller, job, catalog, forecast)
        case "queue" | "dependency" if is_stuck and not servers:
            return f"{jobs_ahead}{_missing_server(job, forecast)}"
        case "queue" | "dependency" if is_stuck:
            return jobs_ahead + _STUCK[reason]
        case "dependency" if job["debounce"] is not None:
            return "It will start by itself, with the latest arguments, once that job has ended"
        case "queue":
            return jobs_ahead + _ADVICE[reason]
    return _ADVICE.get(reason or "", "")


def free_held_places(visible: list[int]) -> str:
    """For a job whose concurrency limit has held jobs under it, of which the caller may see these."""
    which = f"Job {visible[0]}" if visible else "Another job"
    others = f". The same goes for {counted(len(visible) - 1, 'other job')}" if len(visible) > 1 else ""
    return (
        f"{which} was on a server that was lost, and keeps its place under the limit"
        f" until someone retries, skips or deletes it{others}"
    )


def _missing_server(job: Facts, forecast: Forecast) -> str:
    app, type = job["app"], job["type"]
    if not any((each["app"], each["state"]) == (app, "active") for each in forecast.situation.servers):
        return f"No executor of {app} is taking jobs: start one"
    if forecast.servers_for({**job, "slots": 1}):
        return f"It needs {job['slots']} slots, more than any server of its type has: start a larger one"
    if forecast.servers_for({**job, "newest_only": False}):
        return f"The running version of {app} cannot read its arguments: deploy the newest"
    return f"No running executor of {app} takes {type}: check their version and --types"


def closed_gate(reason: str | None, job: Facts, situation: Situation) -> Gate | None:
    """The one that this reason stands for. A job's own pause and its lane's rate limit are no gates."""
    passage = situation.passage(job)
    is_due = job["due_at"] is not None and job["due_at"] <= situation.now
    if passage.room or passage.reason != reason or not (is_due or reason == "paused"):
        return None
    return next(gate for gate in situation.gates_of(job) if gate.key == passage.key)


def _limit(reason: str, job: Facts, situation: Situation) -> str:
    if not (gate := closed_gate(reason, job, situation)):
        return f"The limit is on its lane in {job['queue']}: raise the queue's or the lane's rate_limit"
    if gate.key.kind == "back_off":
        return (
            "A handler asked for that when it snoozed, and jobs then start evenly spaced."
            " To start them sooner, an operator can end the back-off"
        )
    subject, allows = subject_of(gate.key), allowance(situation.catalogs[job["app"]], gate)
    where = "in its settings" + (", or in this tenant's terms" if gate.key.tenant else "")
    return (
        f"{subject[0].upper()}{subject[1:]} allows {allows}: an admin can raise its {gate.key.kind} {where}"
    )


def _pauses(caller: Caller, job: Facts, catalog: Catalog, forecast: Forecast) -> str:
    holders = (
        catalog.types.get(job["type"]),
        catalog.queues.get(job["queue"] or ""),
        catalog.tenants.get(job["tenant"]),
    )
    gates = [
        f"Resume the {each.kind} {each.name} to let it go"
        + (f" (paused with the note: {pause.note})" if pause.note else "")
        for each in holders
        if each and (pause := caller.pause_of(each, forecast.situation.now))
    ]
    return ". ".join(["Resume the job", *gates] if job["paused"] else gates)
