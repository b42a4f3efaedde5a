"""`jobyard tasks`."""

from typing import Any

import click
from msgspec import Raw

from jobyard.messages.api import Job, Page
from jobyard.messages.codec import decode, encode
from jobyard.messages.definitions import Definition, Preview, TaskView
from jobyard.messages.settings import TaskSettings
from jobyard_cli.api import all_items, call, path
from jobyard_cli.enqueue import json_object
from jobyard_cli.output import json_option, print_facts, print_json, print_table
from jobyard_cli.setting_values import assignments, print_settings

_app_and_name = [click.argument("name"), click.argument("app")]


def _named(command: Any) -> Any:
    for argument in _app_and_name:
        command = argument(command)
    return json_option(command)


@click.group()
def tasks() -> None:
    """List, tune, run and resume recurring tasks."""


@tasks.command("list")
@click.argument("app", required=False)
@json_option
def list_tasks(app: str | None, as_json: bool) -> None:
    """List the tasks of APP, or of every app."""
    apps = [app] if app else [each.name for each in decode(all_items("/apps"), list[Definition])]
    body = encode(
        [task for each in apps for task in decode(all_items(path("apps", each, "tasks")), list[Raw])]
    )
    if as_json:
        print_json(body)
        return
    found = decode(body, list[TaskView])
    for group in ("scheduled", "maintenance"):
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
@_named
def show(app: str, name: str, as_json: bool) -> None:
    """Show a task with its settings and its latest runs."""
    body = call("GET", path("apps", app, "tasks", name))
    if as_json:
        print_json(body)
        return
    task = decode(body, TaskView)
    facts = (
        "title",
        "description",
        "state",
        "schedule",
        "type",
        "tenant",
        "creator",
        "next_run_at",
        "last_success_at",
        "warnings",
    )
    print_facts({fact: getattr(task, fact) for fact in facts})
    print_settings(task)
    runs = decode(call("GET", "/jobs", app=app, task=name, system="true", limit=10), Page[Job]).items
    print_table(
        "Latest runs",
        ["Id", "State", "Scheduled", "Detail"],
        [[j.id, j.state, j.run_at, j.detail] for j in runs],
    )


@tasks.command("set")
@_named
@click.argument("fields", metavar="FIELD=VALUE...", nargs=-1, required=True)
def set_fields(app: str, name: str, fields: tuple[str, ...], as_json: bool) -> None:
    """Override settings, as in every=15m. FIELD= restores that field's default."""
    _report(
        call("PATCH", path("apps", app, "tasks", name, "settings"), assignments(fields, TaskSettings)),
        as_json,
    )


@tasks.command()
@_named
def enable(app: str, name: str, as_json: bool) -> None:
    """Switch a task on."""
    _report(call("PATCH", path("apps", app, "tasks", name, "settings"), {"enabled": True}), as_json)


@tasks.command()
@_named
def disable(app: str, name: str, as_json: bool) -> None:
    """Switch a task off. A run that has started finishes."""
    _report(call("PATCH", path("apps", app, "tasks", name, "settings"), {"enabled": False}), as_json)


@tasks.command()
@_named
def restore(app: str, name: str, as_json: bool) -> None:
    """Clear all of a task's overrides."""
    _report(call("DELETE", path("apps", app, "tasks", name, "settings")), as_json)


@tasks.command()
@_named
def resume(app: str, name: str, as_json: bool) -> None:
    """End a suspension or an error pause."""
    _report(call("POST", path("apps", app, "tasks", name, "resume")), as_json)


@tasks.command()
@_named
def run(app: str, name: str, as_json: bool) -> None:
    """Run a task now, and print the run's id."""
    body = call("POST", path("apps", app, "tasks", name, "run"))
    print_json(body if as_json else encode(decode(body, Job).id))


@tasks.command()
@_named
@click.argument("fields", metavar="[FIELD=VALUE]...", nargs=-1)
@click.option("--type", "type_name", required=True, help="The job type that it runs.")
@click.option("--args", metavar="JSON", default="{}")
@click.option("--tenant")
def create(
    app: str, name: str, fields: tuple[str, ...], type_name: str, args: str, tenant: str | None, as_json: bool
) -> None:
    """Make a task, as in: create shop nightly --type report cron=@daily"""
    task = {"name": name, "type": type_name, "args": json_object("--args", args), "tenant": tenant}
    _report(call("POST", path("apps", app, "tasks"), assignments(fields, TaskSettings) | task), as_json)


@tasks.command()
@click.argument("app")
@click.argument("name")
def delete(app: str, name: str) -> None:
    """Delete a task that was made through the API."""
    call("DELETE", path("apps", app, "tasks", name))


@tasks.command()
@click.argument("cron")
@click.option("--timezone", default="UTC", show_default=True)
@click.option("--count", type=int, default=5, show_default=True)
def preview(cron: str, timezone: str, count: int) -> None:
    """Show the next times of a cron expression, in UTC."""
    found = decode(call("GET", "/schedules/preview", cron=cron, timezone=timezone, count=count), Preview)
    click.echo("\n".join([found.schedule, *(time.isoformat() for time in found.times)]))


def _report(body: bytes, as_json: bool) -> None:
    if as_json:
        print_json(body)
    else:
        task = decode(body, TaskView)
        print_facts(
            {fact: getattr(task, fact) for fact in ("name", "state", "schedule", "next_run_at", "warnings")}
        )
