"""What an explanation adds to a job's status: what else holds it back, and what would start it sooner."""

from jobyard.names import counted
from jobyard_overview.access import Caller
from jobyard_overview.waiting.crowds import Facts
from jobyard_overview.waiting.forecast import Forecast
from jobyard_server.catalog.catalog import Catalog

_ADVICE = {
    "scheduled": "It will start by itself, unless someone starts it sooner or cancels it",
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


def way_out(
    caller: Caller, reason: str | None, job: Facts, forecast: Forecast, ahead: int | None, *, is_stuck: bool
) -> str:
    catalog = forecast.situation.catalogs[job["app"]]
    in_front = f"{counted(ahead, 'job')} {'is' if ahead == 1 else 'are'} ahead of it. " if ahead else ""
    if reason == "queue" and ahead == 1:
        # Its status has named that job.
        in_front = ""
    match reason:
        case "no_slot" if forecast.servers_have_enough_of(job):
            return (
                f"{in_front}Its servers have reached their cap on waiting handlers: so many handlers there"
                f" await other jobs that they take no more jobs of {job['type']} for now."
                " To start it sooner, see why the awaited jobs have not ended, or add executors"
            )
        case "no_slot":
            servers = forecast.servers_for(job)
            shared = f"{counted(sum(servers.values()), 'slot')} on {counted(len(servers), 'server')}"
            flood = "More urgent jobs come faster than those can run them. " if is_stuck else ""
            return (
                f"{in_front or 'It is next. '}Its type has {shared}. {flood}"
                "To start it sooner, raise its priority or add executors"
            )
        case "no_server":
            return _missing_server(job, forecast)
        case "concurrency_limit" | "rate_limit":
            return in_front + _limit(reason, job, catalog)
        case "paused":
            return _pauses(caller, job, catalog, forecast)
        case "queue" | "dependency" if is_stuck and not forecast.servers_for(job):
            return f"{in_front}{_missing_server(job, forecast)}"
        case "queue" | "dependency" if is_stuck:
            return in_front + _STUCK[reason]
        case "queue":
            return in_front + _ADVICE[reason]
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


def _limit(reason: str, job: Facts, catalog: Catalog) -> str:
    settings = catalog.types[job["type"]].settings
    if reason == "concurrency_limit":
        limits = {name: getattr(settings, name) for name in ("concurrency", "tenant_concurrency")}
        named = " and ".join(f"{name} {most}" for name, most in limits.items() if most is not None)
        return f"The type {job['type']} has {named}: an admin can raise that in its settings"
    if job["reason"] == "rate_limit" and job["queue"] and not (settings.limit and job["due_at"]):
        return f"The limit is on its lane in {job['queue']}: raise the queue's or the lane's rate_limit"
    if settings.limit in catalog.limits:
        rate = catalog.limits[settings.limit].settings.rate
        return f"The limit {settings.limit} allows {rate}: an admin can raise that in its settings"
    return ""


def _pauses(caller: Caller, job: Facts, catalog: Catalog, forecast: Forecast) -> str:
    holders = (catalog.types.get(job["type"]), catalog.queues.get(job["queue"] or ""))
    gates = [
        f"Resume the {each.kind} {each.name} to let it go"
        + (f" (paused with the note: {pause.note})" if pause.note else "")
        for each in holders
        if each and (pause := caller.pause_of(each, forecast.situation.now))
    ]
    return ". ".join(["Resume the job", *gates] if job["paused"] else gates)
