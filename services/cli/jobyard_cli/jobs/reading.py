"""The commands that look at jobs."""

from typing import Any

import click

from jobyard.messages.api import BacklogForecast, BulkCount, Explanation, Job, LogEntry
from jobyard.messages.codec import decode
from jobyard_cli.api import all_items, call, first_items, path
from jobyard_cli.jobs.filters import FILTERS, job_filter
from jobyard_cli.jobs.tables import lateness, print_jobs, progress
from jobyard_cli.options import json_option, limit_option, taking
from jobyard_cli.output import print_facts, print_json, print_table, printable, span

_FACTS = (
    "id", "uuid", "app", "type", "task", "description", "content", "state", "reason", "detail", "queue",
    "key", "depends_on", "waits_for", "parent", "tenant", "labels", "priority", "started_by", "owner",
    "created_at", "run_at", "deadline", "error", "obstacle_to_retry",
)  # fmt: skip


@click.command("list")
@taking(FILTERS)
@limit_option(50)
@json_option
def list_jobs(limit: int, as_json: bool, **filters: Any) -> None:
    """List jobs, newest first."""
    body, has_more = first_items("/jobs", limit, **job_filter(filters))
    print_jobs(f"Jobs (the newest {limit:,})" if has_more else "Jobs", body, as_json)


@click.command()
@taking(FILTERS)
@json_option
def count(as_json: bool, **filters: Any) -> None:
    """Print how many jobs match."""
    body = call("GET", "/jobs/count", **job_filter(filters))
    if as_json:
        print_json(body)
    else:
        click.echo(decode(body, BulkCount).count)


@click.command()
@click.argument("job_id", metavar="ID")
@json_option
def show(job_id: str, as_json: bool) -> None:
    """Show a job with its attempts. ID may be its UUID."""
    body = call("GET", path("jobs", job_id))
    if as_json:
        print_json(body)
        return
    job = decode(body, Job)
    print_facts(
        {name: getattr(job, name) for name in _FACTS}
        | {
            "progress": progress(job),
            "queue_time": _beside_average(job.queue_seconds, job.average_queue_seconds),
            "run_time": _beside_average(job.run_seconds, job.average_run_seconds),
            "calls": job.flow and f"{job.flow.calls:,}: see `jobyard jobs steps {job.id}`",
            "late_by": lateness(job),
            "arguments": bytes(job.args).decode(),
            "result": bytes(job.result).decode() if job.state == "completed" else None,
        }
    )
    print_table(
        "Attempts",
        ["Attempt", "Server", "Started", "Finished", "Outcome", "Error"],
        [[a.number, a.server, a.started_at, a.finished_at, a.outcome, a.error] for a in job.history],
    )
    if job.actions:
        print_table(
            "Actions", ["Time", "Action", "By", "Note"], [[a.at, a.action, a.by, a.note] for a in job.actions]
        )
    if job.mail:
        print_table(
            "Mail", ["State", "To", "Job", "Error"], [[m.state, m.to, m.job, m.error] for m in job.mail]
        )
    if traceback := next((each.traceback for each in reversed(job.history) if each.traceback), None):
        click.echo("\n".join(map(printable, traceback.splitlines())))


@click.command()
@click.argument("job_id", metavar="ID")
@json_option
def explain(job_id: str, as_json: bool) -> None:
    """Say why a job waits, what would free it, and when it is expected to start."""
    body = call("GET", path("jobs", job_id, "explain"))
    if as_json:
        print_json(body)
        return
    found = decode(body, Explanation)
    click.echo(printable(found.message))
    if found.reason:
        click.echo()
        ahead = f"at least {found.ahead}" if found.ahead_is_lower_bound else found.ahead
        facts = {"reason": found.reason, "jobs_ahead": ahead, "blocked_by": found.blocked_by}
        label = {"sleep": "goes_on", "signal": "times_out", "children": "goes_on"}.get(found.reason)
        otherwise = "never" if found.reason == "signal" else "not known"
        print_facts(facts | {label or "expected_start": found.expected_start or otherwise})


@click.command()
@click.argument("job_id", metavar="ID")
@json_option
def log(job_id: str, as_json: bool) -> None:
    """Print what a job has logged."""
    body = all_items(path("jobs", job_id, "log"))
    if as_json:
        print_json(body)
        return
    for entry in decode(body, list[LogEntry]):
        message = "\n    ".join(map(printable, entry.message.split("\n")))
        source = printable(f"{entry.level} {entry.logger}")
        click.echo(f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S} #{entry.attempt} {source}: {message}")


@click.command()
@click.argument("app")
@click.option("--type", "type_name")
@json_option
def backlog(app: str, type_name: str | None, as_json: bool) -> None:
    """Show the slots that jobs could use now, those in use, and the longest wait."""
    body = call("GET", path("apps", app, "backlog"), type=type_name)
    if as_json:
        print_json(body)
    else:
        facts = decode(body, dict[str, Any])
        print_facts(facts | {"is_lower_bound": facts.get("is_lower_bound") or None})


@click.command()
@click.argument("app")
@click.option("--more-slots", type=int, metavar="N", help="Forecast as if the app had N more slots.")
@json_option
def forecast(app: str, more_slots: int | None, as_json: bool) -> None:
    """Estimate how long it will take to run all jobs that are due."""
    body = call("GET", path("apps", app, "backlog", "forecast"), more_slots=more_slots)
    if as_json:
        print_json(body)
        return
    found = decode(body, BacklogForecast)
    about = "in at least" if found.is_lower_bound else "in about"
    facts: dict[str, object] = {
        "jobs": f"{'at least ' * found.is_lower_bound}{found.jobs:,}",
        "cannot_start": f"{found.stuck_jobs:,} more" if found.stuck_jobs else None,
        "slots": f"{found.slots:,}",
    }
    if found.jobs:
        with_arrivals = span(found.seconds_with_arrivals)
        facts |= {
            "gone": f"{about} {span(found.seconds)}, if no more come",
            "with_arrivals": f"{about} {with_arrivals}"
            if with_arrivals
            else "never: jobs come faster than they run",
            "limit": found.limit and f"{found.limit}, so more slots will not help",
            "note": "a guess, until each type has ended a job" if found.is_guess else None,
        }
    print_facts(facts)


def _beside_average(seconds: float | None, average: float | None) -> str | None:
    return (
        span(seconds) if seconds is None or average is None else f"{span(seconds)} (average {span(average)})"
    )


COMMANDS = [list_jobs, count, show, explain, log, backlog, forecast]
