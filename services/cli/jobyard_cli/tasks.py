"""`jobyard tasks`."""

from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import click

from jobyard.messages.api import Job
from jobyard.messages.codec import as_dict, decode, encode
from jobyard.messages.definitions import Preview, TaskStatus, TaskView
from jobyard.messages.settings import TaskGroup, TaskSettings
from jobyard_cli.api import all_items, call, first_items, path
from jobyard_cli.definitions import Commands, named, report_settings
from jobyard_cli.jobs.tables import RUNS, print_jobs
from jobyard_cli.options import json_object, json_option, limit_option
from jobyard_cli.output import print_facts, print_json, print_table, printable, span
from jobyard_cli.setting_values import assignments

_FACTS = (
    "title", "description", "state", "paused_until", "schedule", "type", "priority", "tenant", "content",
    "creator", "next_run_at", "last_success_at", "warnings",
)  # fmt: skip
_HISTORY = timedelta(days=30)


@click.group()
def tasks() -> None:
    """List, tune, run and resume recurring tasks."""


@tasks.command("list")
@click.argument("app", required=False)
@click.option("--state", type=click.Choice(get_args(TaskStatus)), multiple=True, help="May repeat.")
@click.option("--group", type=click.Choice(get_args(TaskGroup)))
@click.option("--search", "-q", "q", help="Text in the name, title or tenant.")
@json_option
def list_tasks(app: str | None, as_json: bool, **wanted: Any) -> None:
    """List the tasks of APP, or of every app."""
    if app:
        # A misspelt name would only give an empty list.
        call("GET", path("apps", app))
    body = all_items("/tasks", app=app, **wanted)
    if as_json:
        print_json(body)
        return
    found = decode(body, list[TaskView])
    for group in [wanted["group"]] if wanted["group"] else get_args(TaskGroup):
        rows = [
            [
                None if app else t.app,
                t.name,
                t.state,
                t.schedule,
                t.next_run_at or (t.run and f"once job {t.run} ends"),
                t.last_success_at,
                t.warnings,
            ]
            for t in found
            if t.group == group
        ]
        print_table(
            group.capitalize(),
            ["App", "Name", "State", "Schedule", "Next run", "Last success", "Warnings"],
            rows,
        )


@tasks.command()
@named
def show(app: str, name: str, as_json: bool) -> None:
    """Show a task with its settings and its latest runs."""
    body = call("GET", path("apps", app, "tasks", name))
    if as_json:
        print_json(body)
        return
    task = decode(body, TaskView)
    print_facts(
        {fact: getattr(task, fact) for fact in _FACTS}
        | {
            "content": task.content and as_dict(task.content),
            "average_queue_time": span(task.average_queue_seconds),
            "average_run_time": span(task.average_run_seconds),
            "arguments": bytes(task.args).decode() if task.creator else None,
        }
    )
    report_settings(body, as_json)
    print_jobs("Latest runs", first_items("/jobs", 10, app=app, task=name, system=True)[0], as_json, RUNS)


@tasks.command()
@named
@limit_option(100)
def history(app: str, name: str, limit: int, as_json: bool) -> None:
    """List a task's runs of the past 30 days, newest first."""
    # A misspelt name would only give an empty list.
    call("GET", path("apps", app, "tasks", name))
    since = (datetime.now(UTC) - _HISTORY).isoformat()
    body, has_more = first_items("/jobs", limit, app=app, task=name, since=since, system=True)
    print_jobs(
        f"Runs (the newest {limit:,})" if has_more else "Runs of the past 30 days", body, as_json, RUNS
    )


@tasks.command()
@named
def enable(app: str, name: str, as_json: bool) -> None:
    """Switch a task on."""
    _report(call("PATCH", path("apps", app, "tasks", name, "settings"), {"enabled": True}), as_json)


@tasks.command()
@named
def disable(app: str, name: str, as_json: bool) -> None:
    """Switch a task off. A run that has started finishes."""
    _report(call("PATCH", path("apps", app, "tasks", name, "settings"), {"enabled": False}), as_json)


@tasks.command()
@named
def resume(app: str, name: str, as_json: bool) -> None:
    """Resume a task that was paused or suspended because its runs failed."""
    _report(call("POST", path("apps", app, "tasks", name, "resume")), as_json)


@tasks.command()
@named
def run(app: str, name: str, as_json: bool) -> None:
    """Run a task now, and print the run's id."""
    body = call("POST", path("apps", app, "tasks", name, "run"))
    print_json(body if as_json else encode(decode(body, Job).id))


def _defining(command: Any) -> Any:
    command = click.option("--content", metavar="JSON", help="Its name, link, owner and project.")(command)
    command = click.option("--args", metavar="JSON")(click.option("--tenant")(command))
    return named(click.argument("fields", metavar="[FIELD=VALUE]...", nargs=-1)(command))


@tasks.command()
@_defining
@click.option("--type", required=True, help="The job type that it runs.")
def create(app: str, name: str, as_json: bool, **given: Any) -> None:
    """Make a task, as in: create shop nightly --type report cron=@daily"""
    _report(call("POST", path("apps", app, "tasks"), _definition(**given) | {"name": name}), as_json)


@tasks.command()
@_defining
@click.option("--type", help="The job type that it runs.")
def change(app: str, name: str, as_json: bool, **given: Any) -> None:
    """Change a task that was made through the API. Its fields are defaults, which `set` overrides."""
    _report(call("PATCH", path("apps", app, "tasks", name), _definition(**given)), as_json)


@tasks.command()
@named
def delete(app: str, name: str, as_json: bool) -> None:
    """Delete a task that was made through the API."""
    call("DELETE", path("apps", app, "tasks", name))
    if as_json:
        print_json(encode({"deleted": name}))


@tasks.command()
@click.argument("cron")
@click.option("--timezone", default="UTC", show_default=True)
@click.option("--count", type=int, default=5, show_default=True)
@json_option
def preview(cron: str, timezone: str, count: int, as_json: bool) -> None:
    """Show the next times of a cron expression, in UTC."""
    body = call("GET", "/schedules/preview", cron=cron, timezone=timezone, count=count)
    if as_json:
        print_json(body)
    else:
        found = decode(body, Preview)
        click.echo("\n".join([printable(found.schedule), *(time.isoformat() for time in found.times)]))


def _definition(fields: tuple[str, ...], **options: str | None) -> dict[str, Any]:
    return assignments(fields, TaskSettings) | {
        name: json_object(f"--{name}", text) if name in ("args", "content") else text
        for name, text in options.items()
        if text is not None
    }


def _report(body: bytes, as_json: bool) -> None:
    if as_json:
        print_json(body)
    else:
        task = decode(body, TaskView)
        print_facts(
            {fact: getattr(task, fact) for fact in ("name", "state", "schedule", "next_run_at", "warnings")}
        )


Commands(tasks, "task", _report).add_set_and_restore("every=15m")
