"""`jobyard jobs`."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, get_args
from urllib.parse import urlencode

import click
from msgspec import Raw

from jobyard import limits
from jobyard.durations import Duration
from jobyard.errors import Conflict, Invalid, JobyardError, NotFound
from jobyard.messages.api import BulkCount, Job, JobSummary, LogEntry, Page
from jobyard.messages.codec import decode, encode
from jobyard.messages.fields import State
from jobyard.names import quoted, unknown
from jobyard_cli.api import all_items, call, path
from jobyard_cli.output import json_option, print_facts, print_json, print_table, printable
from jobyard_cli.queues import named, pause_options, report_pause

_FILTERS = [
    *(click.option(f"--{name}") for name in ("app", "type", "task", "tenant", "queue", "key", "reason")),
    click.option("--state", multiple=True, help=f"Any of {', '.join(get_args(State))}; may repeat."),
    click.option("--blocking", is_flag=True, help="Only jobs that hold up their lane."),
    click.option("--label", metavar="NAME[=VALUE]", multiple=True),
    click.option("--content", help="The content's name."),
    click.option("--search", "-q", "q", help="Text in the type, description, content, tenant or error."),
    click.option("--since", metavar="WHEN", help="Created at or after a time, or that long ago, as in 2h."),
    click.option("--until", metavar="WHEN", help="Created before."),
    click.option("--system", is_flag=True, help="System jobs too."),
]
_SELECTION = [
    click.argument("ids", metavar="[ID]...", nargs=-1),
    *_FILTERS,
    click.option("--all", "everything", is_flag=True, help="Every job that allows it, with no filter."),
    click.option("--dry-run", is_flag=True, help="Only count the jobs that the filters select."),
    json_option,
]
_DONE = {"cancel": "canceled", "retry": "retried", "skip": "skipped", "delete": "deleted"}


def _taking(options: list[Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@click.group()
def jobs() -> None:
    """Find jobs, and act on one or on all that match."""


@jobs.command("list")
@_taking(_FILTERS)
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@json_option
def list_jobs(limit: int, as_json: bool, **filters: Any) -> None:
    """List jobs, newest first."""
    wanted, items, cursor = _filter(filters), list[Raw](), ""
    while True:
        paging = {"limit": min(limit - len(items), limits.PAGE_ROWS), "cursor": cursor}
        page = decode(call("GET", f"/jobs?{urlencode(wanted | paging, doseq=True)}"), Page[Raw])
        items, cursor = items + page.items, page.next or ""
        if not cursor or len(items) >= limit:
            break
    _print_jobs(f"Jobs (the newest {limit:,})" if cursor else "Jobs", encode(items), as_json)


@jobs.command()
@click.argument("job_id", metavar="ID")
@json_option
def show(job_id: str, as_json: bool) -> None:
    """Show a job with its attempts. ID may be its UUID."""
    body = call("GET", path("jobs", job_id))
    if as_json:
        print_json(body)
        return
    job = decode(body, Job)
    names = "id uuid app type task description state reason detail queue key depends_on tenant priority"
    facts = {name: getattr(job, name) for name in f"{names} started_by owner created_at run_at error".split()}
    labels = [f"{name}={value}" for name, value in job.labels.items()]
    result = bytes(job.result).decode() if job.state == "completed" else None
    print_facts(facts | {"labels": labels, "arguments": bytes(job.args).decode(), "result": result})
    print_table(
        "Attempts",
        ["Attempt", "Server", "Started", "Finished", "Outcome", "Error"],
        [[a.attempt, a.server, a.started_at, a.finished_at, a.outcome, a.error] for a in job.history],
    )
    if job.history and (traceback := job.history[-1].traceback):
        click.echo("\n".join(map(printable, traceback.splitlines())))


@jobs.command()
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


@jobs.command()
@_taking(_SELECTION)
@click.option("--note", help="Why, for the record.")
def cancel(**selection: Any) -> None:
    """Take waiting jobs out and stop running ones, by id or by filter."""
    _act("cancel", **selection)


@jobs.command()
@_taking(_SELECTION)
@click.option("--yes", "-y", is_flag=True, help="Do not ask about jobs whose effects may repeat.")
def retry(**selection: Any) -> None:
    """Put jobs that did not complete back in line, by id or by filter."""
    _act("retry", **selection)


@jobs.command()
@_taking(_SELECTION)
@click.option("--note", help="Why, for the record.")
def skip(**selection: Any) -> None:
    """Pass over jobs that wait or that block their lane, by id or by filter."""
    _act("skip", **selection)


@jobs.command()
@_taking(_SELECTION)
def delete(**selection: Any) -> None:
    """Take jobs out, by id or by filter. They stay in the history, and a running handler is not stopped."""
    _act("delete", **selection)


@jobs.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@json_option
def pause(ids: tuple[str, ...], as_json: bool) -> None:
    """Hold waiting jobs. A lane runs up to a paused job."""
    _on_each(ids, "pause", None, as_json)


@jobs.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@json_option
def resume(ids: tuple[str, ...], as_json: bool) -> None:
    """Release paused jobs."""
    _on_each(ids, "resume", None, as_json)


@jobs.command()
@click.argument("job_id", metavar="ID")
@click.argument("level", metavar="PRIORITY")
@json_option
def priority(job_id: str, level: str, as_json: bool) -> None:
    """Change a waiting job's priority: 0 to 100, lower first, or high, medium or low."""
    body = call(
        "PATCH", path("jobs", job_id), {"priority": int(level) if level.isdecimal() else level.lower()}
    )
    if as_json:
        print_json(body)
    else:
        _print_jobs("Jobs", b"[%b]" % body, as_json)


@jobs.command("pause-type")
@named
@pause_options
def pause_type(app: str, name: str, span: str | None, note: str | None, as_json: bool) -> None:
    """Start no jobs of a type. They are still accepted."""
    body = call("POST", path("apps", app, "types", name, "pause"), {"for": span, "note": note})
    report_pause(body, as_json)


@jobs.command("resume-type")
@named
def resume_type(app: str, name: str, as_json: bool) -> None:
    """End a type's pause."""
    report_pause(call("POST", path("apps", app, "types", name, "resume")), as_json)


@jobs.command()
@click.argument("app")
@click.option("--type", "type_name")
@json_option
def backlog(app: str, type_name: str | None, as_json: bool) -> None:
    """Show the slots that jobs could use now, those in use, and the longest wait."""
    body = call("GET", path("apps", app, "backlog"), type=type_name)
    if as_json:
        print_json(body)
    else:
        print_facts(decode(body, dict[str, Any]))


def _act(
    action: str,
    *,
    ids: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    as_json: bool,
    note: str | None = None,
    yes: bool = False,
    **filters: Any,
) -> None:
    wanted, noted = _filter(filters), {"note": note} if note else {}
    if ids and (wanted or everything or dry_run):
        raise click.UsageError("ids go without filters, --all and --dry-run")
    # --system widens a selection, so alone it is no filter.
    if not (ids or everything or wanted.keys() - {"system"}):
        raise click.UsageError("give job ids, a filter such as --app or --state, or --all")
    if action == "retry" and (held := _count_unknown(ids, wanted)):
        warning = f"Nobody knows how far {_jobs(held)} got on a lost server: effects may repeat."
        if not (ids or "reason" in wanted):
            click.echo(f"{warning} Such jobs are left out, unless you add --reason unknown.", err=True)
        else:
            click.echo(warning, err=True)
            if not (yes or dry_run):
                click.confirm("Retry all the same (--yes does not ask)?", abort=True, err=True)
    if ids:
        _on_each(ids, action, noted, as_json)
        return
    body = call("POST", "/jobs/bulk", {"action": action, "filter": wanted, "dry_run": dry_run, **noted})
    if as_json:
        print_json(body)
    else:
        click.echo(f"{_jobs(decode(body, BulkCount).count)} {'would be ' if dry_run else ''}{_DONE[action]}.")


def _count_unknown(ids: tuple[str, ...], wanted: dict[str, Any]) -> int:
    count = 0
    for job_id in ids:
        with suppress(NotFound):
            count += decode(call("GET", path("jobs", job_id)), JobSummary).reason == "unknown"
    if ids or wanted.get("reason", "unknown") != "unknown":
        return count
    asked = {"action": "retry", "filter": wanted | {"reason": "unknown"}, "dry_run": True}
    return decode(call("POST", "/jobs/bulk", asked), BulkCount).count


def _on_each(ids: tuple[str, ...], action: str, body: object, as_json: bool) -> None:
    """One job's refusal does not keep the action from the others."""
    done, refusals = [], []
    for job_id in ids:
        route = (
            ("DELETE", path("jobs", job_id)) if action == "delete" else ("POST", path("jobs", job_id, action))
        )
        try:
            done.append(Raw(call(*route, body or None)))
        except (Conflict, NotFound) as refusal:
            refusals.append(str(refusal))
    if done or as_json:
        _print_jobs("Jobs", encode(done), as_json)
    if refusals:
        raise JobyardError("\n".join(refusals))


def _filter(given: dict[str, Any]) -> dict[str, Any]:
    # A shell variable that is not set must not widen a selection.
    for name, value in given.items():
        if value == "" or (isinstance(value, tuple) and "" in value):
            raise click.UsageError(f"--{'search' if name == 'q' else name} is empty")
    wanted = {name: value for name, value in given.items() if value}
    if "state" in wanted:
        wanted["state"] = ",".join(wanted["state"]).split(",")
        if wrong := [state for state in wanted["state"] if state not in get_args(State)]:
            raise Invalid(unknown("state", wrong[0], get_args(State)))
    times = {name: _moment(name, wanted[name]).isoformat() for name in ("since", "until") if name in wanted}
    return wanted | times


def _moment(option: str, text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text).astimezone(UTC)
    try:
        return datetime.now(UTC) - Duration.parse(text)
    except Invalid:
        raise Invalid(
            f"--{option}: {quoted(text)} is no time like 2030-01-31T09:00, or age like 2h"
        ) from None


def _print_jobs(title: str, body: bytes, as_json: bool) -> None:
    if as_json:
        print_json(body)
        return
    fields = ["id", "app", "type", "state", "priority", "queue", "key", "tenant", "created_at", "detail"]
    print_table(
        title,
        [field.removesuffix("_at").capitalize() for field in fields],
        [[getattr(job, field) for field in fields] for job in decode(body, list[JobSummary])],
    )


def _jobs(count: int) -> str:
    return f"{count:,} job{'' if count == 1 else 's'}"
