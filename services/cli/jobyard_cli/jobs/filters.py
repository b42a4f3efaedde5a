"""The options that select jobs."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, get_args

import click

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.messages.fields import State
from jobyard.names import quoted, unknown_choice

FILTERS = [
    *(click.option(f"--{name}") for name in ("app", "type", "task", "tenant", "queue", "key", "reason")),
    click.option("--state", multiple=True, help=f"Any of {', '.join(get_args(State))}; may repeat."),
    click.option("--blocking", is_flag=True, help="Only jobs that hold up their lane."),
    click.option(
        "--parent",
        metavar="ID",
        type=click.IntRange(1),
        help="The job that enqueued them, such as their flow.",
    ),
    click.option("--undo-failed", is_flag=True, help="Only flows with an undo job that did not complete."),
    click.option("--label", metavar="NAME[=VALUE]", multiple=True),
    click.option("--content", help="The content's name."),
    click.option("--search", "-q", "q", help="Text in the type, description, content, tenant or error."),
    click.option("--since", metavar="WHEN", help="Created at or after a time, or that long ago, as in 2h."),
    click.option("--until", metavar="WHEN", help="Created before this time."),
    click.option(
        "--after", metavar="WHEN", help="Ended at or after this time. Unfinished jobs go by their creation."
    ),
    click.option(
        "--before", metavar="WHEN", help="Ended before this time. Unfinished jobs go by their creation."
    ),
    click.option(
        "--error-group", metavar="ID", help="The group of its latest failure: see `jobyard errors list`."
    ),
    click.option("--system", is_flag=True, help="Include system jobs."),
]


def job_filter(given: dict[str, Any]) -> dict[str, Any]:
    # A shell variable that is not set must not widen a selection.
    for name, value in given.items():
        if value == "" or (isinstance(value, tuple) and "" in value):
            raise click.UsageError(f"--{'search' if name == 'q' else name.replace('_', '-')} is empty")
    wanted = {name: value for name, value in given.items() if value}
    if "state" in wanted:
        wanted["state"] = ",".join(wanted["state"]).split(",")
        if wrong := [state for state in wanted["state"] if state not in get_args(State)]:
            raise Invalid(unknown_choice("state", wrong[0], get_args(State)))
    times = wanted.keys() & {"since", "until", "after", "before"}
    return wanted | {name: _moment(name, wanted[name]).isoformat() for name in times}


def _moment(option: str, text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone(UTC)
    try:
        return datetime.now(UTC) - Duration.parse(text)
    except Invalid:
        raise Invalid(
            f"--{option}: {quoted(text)} is not a time like 2030-01-31T09:00, or age like 2h"
        ) from None
