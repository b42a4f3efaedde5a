"""A job's times, and its status in words. The way out of a wait is left to its explanation."""

from datetime import UTC, datetime
from typing import Any

from asyncpg import Record

from jobyard.durations import in_words
from jobyard_server.limits.words import subject_of
from jobyard_server.reading import flow_details
from jobyard_server.situation import Situation

_WAITS_FOR = {
    "no_slot": "a free slot",
    "no_server": "a server that can run it",
    "unknown": "a person: nobody knows how far it got on its lost server",
    "concurrency_limit": "other jobs of its type to end",
}
_OBSTACLES_TO_RETRY = {
    "handler": "it was deleted while it ran, and its handler is still at work",
    "flow": "its children are still stopping, or its undo jobs running",
    "duplicate": "another job with its unique key is not finished",
    "run": "its task has an unfinished run",
    "dependency": "it comes back by itself when the job that it depends on is retried",
}
_QUEUE_STATES = {"completed": 2000, "failed": 1200, "timed_out": 1300, "canceled": 1150, "skipped": 1800}


def queue_seconds(job: Record, now: datetime) -> float | None:
    """From when it was due until its latest start, or until now."""
    until = now if job["state"] == "waiting" else job["started_at"]
    # A job that is held has no place in the line, but its wait counts once it starts.
    may_be_held = job["state"] == "waiting" and job["reason"] != "unknown" and job["flow"] is None
    due = job["due_at"] or ((job["run_at"] or job["created_at"]) if may_be_held else None)
    if not (due and until) or due > until:
        return None
    return _seconds(max(due, job["created_at"]), until)


def run_seconds(job: Record, now: datetime) -> float | None:
    """Of its latest attempt, unless it has gone back to waiting since. A flow adds its earlier stretches."""
    if job["state"] == "waiting" or not job["started_at"] or (job["due_at"] or now) > job["started_at"]:
        return None
    if job["flow"] and job["finished_at"] and job["reason"] not in (None, "error", "timeout", "not_open"):
        # It may have been ended in a wait, which is no run time.
        return None
    earlier: float = (job["flow"] or {}).get("ran_seconds", 0)
    return earlier + _seconds(job["started_at"], job["finished_at"] or now)


def queue_state(job: Record) -> int | None:
    state, reason = job["state"], job["reason"]
    if not job["queue"]:
        return None
    if state == "waiting":
        return 200 if reason == "unknown" else 30 if job["paused"] else 0
    if state == "running":
        return 100 if job["claiming"] else 200
    if job["lane_role"] == "blocking":
        return 900
    if job["removed"] or reason == "manual":
        return 1150 if job["removed"] == "delete" else 1050
    return 1800 if state == "timed_out" and not job["attempt"] else _QUEUE_STATES[state]


def error(job: Record, hidden: set[int]) -> str | None:
    """The error of a job that was skipped for a dependency names that job, which the reader may not see."""
    stored: str | None = job["error"]
    if stored and job["reason"] == "dependency" and hidden.intersection(job["depends_on"]):
        return "a job that it depends on did not complete"
    return stored


def obstacle_to_retry(job: Record, situation: Situation) -> str | None:
    """Why the scheduler would refuse to retry this job, although it has ended without completing."""
    catalog = situation.catalogs.get(job["app"])
    has_ended_badly = job["finished_at"] and job["state"] != "completed"
    if has_ended_badly and job["queue"] and catalog and job["queue"] not in catalog.queues:
        return "its queue has been deleted"
    return _OBSTACLES_TO_RETRY.get(job["obstacle_to_retry"])


def detail(job: Record, reason: str | None, situation: Situation, hidden: set[int]) -> str:
    """It names none of the `hidden` jobs."""
    if job["state"] == "waiting":
        cause, waited = _waiting(job, reason, situation, hidden), queue_seconds(job, situation.now)
        says_how_long = waited is None or reason in _WAITS_FOR
        return cause if says_how_long else f"{cause}. Has waited {in_words(waited or 0)}"
    status = _running_or_ended(job, reason, situation, hidden)
    if job["finished_at"] and (aftermath := flow_details.aftermath(job["flow"] or {})):
        status = f"{status.rstrip('.')}. {aftermath}"
    if job["task_is_suspended"] and job["state"] != "completed":
        return f"{status.rstrip('.')}. Its task is suspended"
    return status


def _running_or_ended(job: Record, reason: str | None, situation: Situation, hidden: set[int]) -> str:
    ran = run_seconds(job, situation.now)
    if job["state"] == "running":
        if job["claiming"]:
            return f"Waiting on {job['server']} until {job['slots_taken']} of its slots are free"
        doing = f"Stopping ({job['stop']}) after" if job["stop"] else "Running for"
        return _sentence(f"{doing} {in_words(ran or 0)} on {job['server']}", job["progress_message"])
    when = f"at {_time(job['finished_at'])}" + (f" after {in_words(ran)}" if ran is not None else "")
    if job["state"] == "canceled":
        return _sentence(
            f"{(reason or '').capitalize()} by {job['cancel']['by']} {when}", job["cancel"]["note"]
        )
    other = "another job" if job["duplicate_of"] in hidden else f"job {job['duplicate_of']}"
    why = {
        "duplicate": f"a duplicate of {other}",
        "overlap": f"the last run, {other}, was unfinished",
        "deadline": "its deadline passed",
        "run_timeout": "it passed its task's run timeout",
        "disabled": job["error"] or "its task was disabled or deleted",
        "manual": job["error"] or "by hand",
    }
    blocks = {"blocking": ", and blocks its lane", "behind": ", and will block its lane"}.get(
        job["lane_role"], ""
    )
    return _sentence(
        f"{job['state'].replace('_', ' ').capitalize()} {when}{blocks}",
        why.get(reason or "", error(job, hidden)),
    )


def _waiting(job: Record, reason: str | None, situation: Situation, hidden: set[int]) -> str:
    passage = situation.passage(job)
    gate = None if passage.room else passage.key
    match reason:
        case "scheduled":
            return f"Scheduled for {_time(job['due_at'])}"
        case "debounce":
            return f"Starts at {_time(job['due_at'])}, unless its key is enqueued again before then"
        case "retry":
            return _sentence(f"Will be tried again at {_time(job['due_at'])}", job["error"])
        case "sleep":
            return f"Sleeps until {_time(job['due_at'])}"
        case "signal":
            timeout = f" until {_time(job['due_at'])}" if job["due_at"] else ""
            return f"Waiting for {flow_details.awaited_signals(job['flow'])}{timeout}"
        case "children":
            return f"Waiting for {flow_details.awaited_children(job['flow'])}"
        case "changed":
            return _sentence("Held, because its code does not fit its stored calls", job["error"])
        case "queue" | "blocked":
            first = job["first_in_lane"]
            return _behind(first if first and first["id"] not in hidden else None, reason)
        case "dependency":
            because = ", which has the same unique key" if job["debounce"] is not None else ""
            return f"Waiting for {_parents(job['waits_for'], hidden)}{because}"
        case "paused" if job["paused"]:
            return "Paused by hand"
        case "paused":
            whose = "tenant" if gate and gate.owner == "tenant" else "type or queue"
            return f"Its {whose} is paused" + (f" until {_time(passage.until)}" if passage.until else "")
        case "rate_limit" if gate and gate.kind == "back_off" and passage.until and _is_due(job, situation):
            return f"Held by a back-off of {subject_of(gate)} until {_time(passage.until)}"
        case "rate_limit":
            until = passage.until if _is_due(job, situation) else job["due_at"]
            return f"Held by a rate limit until {_time(until)}" if until else "Held by a rate limit of zero"
    waited = queue_seconds(job, situation.now)
    awaited = _WAITS_FOR[reason or ""]
    if reason == "concurrency_limit" and gate and gate.owner == "limit":
        awaited = f"other jobs under {subject_of(gate)} to end"
    return ("Waiting" if waited is None else f"Has waited {in_words(waited)}") + f" for {awaited}"


def _is_due(job: Record, situation: Situation) -> bool:
    return job["due_at"] is not None and job["due_at"] <= situation.now


def _parents(ids: list[int], hidden: set[int]) -> str:
    if not (visible := [str(each) for each in ids if each not in hidden]):
        return "another job"
    named, rest = visible[:5], len(visible[5:])
    return f"job{'s' * (len(named) > 1)} {', '.join(named)}" + (f" and {rest} more" if rest else "")


def _behind(first: dict[str, Any] | None, reason: str) -> str:
    ahead = f"Behind job {first['id']}" if first else "Behind another job"
    if reason == "blocked":
        return f"{ahead}, which blocks the lane"
    if not first or first["state"] == "running":
        return f"{ahead} in its lane"
    if first["state"] != "waiting":
        return f"{ahead} in its lane, a flow whose children or undo jobs have yet to end"
    if first["reason"] and first["due_at"]:
        due = _time(datetime.fromisoformat(first["due_at"]))
        return f"{ahead} in its lane, which is due at {due} ({first['reason']})"
    return f"{ahead} in its lane, which waits" + (f" ({first['reason']})" if first["reason"] else "")


def _seconds(start: datetime, end: datetime) -> float:
    return max((end - start).total_seconds(), 0)


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _sentence(fact: str, cause: str | None) -> str:
    return f"{fact}: {cause.splitlines()[0][:300]}" if cause else fact
