"""What the dashboard calls states and reasons, and the colour of each."""

from typing import NamedTuple

from jobyard_overview.sso.grants import Grant


class Cause(NamedTuple):
    label: str
    headline: str
    tone: str


CAUSES = {
    "no_slot": Cause("No free slot", "It is in line for a free slot", "calm"),
    "no_server": Cause("No server", "No server can run it", "bad"),
    "scheduled": Cause("Scheduled", "Its start time has not come yet", "calm"),
    "debounce": Cause("Debounce", "It waits for the enqueues of its key to stop", "calm"),
    "retry": Cause("Retry", "It failed, and waits for its next attempt", "warn"),
    "dependency": Cause("Dependency", "It waits for other jobs to complete", "calm"),
    "queue": Cause("In its lane", "It is behind other jobs in its lane", "calm"),
    "blocked": Cause("Lane blocked", "An earlier job blocks its lane", "bad"),
    "unknown": Cause("Outcome unknown", "Its server was lost, and nobody knows how far it got", "bad"),
    "sleep": Cause("Sleep", "It sleeps, and holds no slot", "calm"),
    "signal": Cause("Signal", "It waits for a signal", "calm"),
    "children": Cause("Children", "It waits for its children to end", "calm"),
    "changed": Cause("Code changed", "Its code no longer fits the calls that it has made", "bad"),
    "paused": Cause("Paused", "Someone has paused it", "warn"),
    "rate_limit": Cause("Rate limit", "A rate limit holds it back", "warn"),
    "concurrency_limit": Cause("Concurrency limit", "A concurrency limit holds it back", "warn"),
}

NEED_A_PERSON = ("unknown", "blocked", "paused", "no_server", "changed")
"""Unless the pause is for a time."""

ENDINGS = (
    "error", "arguments", "lost", "timeout", "deadline", "run_timeout", "canceled", "deleted", "not_open",
    "duplicate", "manual", "overlap", "disabled", "deadlock",
)  # fmt: skip

QUEUE_STATES = {
    0: "Queued",
    30: "Paused",
    100: "Started",
    200: "Running",
    900: "Error",
    1050: "Skipped",
    1150: "Deleted",
    1200: "Skipped after error",
    1300: "Time-out",
    1800: "Not open",
    2000: "Done",
}

_DONE = {
    "cancel": "Canceled",
    "retry": "Retried",
    "skip": "Skipped",
    "delete": "Deleted",
    "pause": "Paused",
    "resume": "Resumed",
    "signal": "Sent a signal",
    "retry_children": "Had its failed children retried",
    "start": "Made due at once",
    "set_priority": "Given another priority",
    "set_args": "Given other arguments",
    "end_back_off": "Freed from a back-off",
}

_TONES = {
    state: tone
    for tone, states in {
        "good": "completed active open sent",
        "busy": "running",
        "calm": "waiting waited",
        "warn": "paused draining snooze snoozed",
        "bad": "failed timed_out lost error unknown suspended invalid timeout fail crashed unfit arguments"
        " changed",
    }.items()
    for state in states.split()
}


def grant(given: Grant) -> str:
    """Like "Operator: billing, shop (acme)"."""
    apps, tenants = (", ".join(sorted(names or ())) for names in (given.apps, given.tenants))
    return f"{label(given.role)}: {apps or 'all apps'}" + (f" ({tenants})" if tenants else "")


def label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def done(action: str) -> str:
    """What an action did to a job."""
    return _DONE.get(action, label(action))


def tone(state: str) -> str:
    """Of a job, an attempt, a task, a lane or a server."""
    return _TONES.get(state, "plain")


def needs(reason: str | None) -> str:
    return "Needs a server" if reason == "no_server" else "Needs a person"


def trouble(status: int) -> str:
    return {
        400: "That address has a mistake in it",
        403: "That is not allowed",
        404: "Not found",
        503: "Jobyard cannot answer right now",
    }.get(status, "Something went wrong")
