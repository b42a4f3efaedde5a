"""`jobyard errors`."""

import math
from collections.abc import Callable
from typing import Any

import click

from jobyard.messages.api import BulkCount
from jobyard.messages.codec import decode
from jobyard.messages.figures import ErrorDetails, ErrorGroup
from jobyard.names import counted
from jobyard_cli.api import call, first_items, path
from jobyard_cli.figures import SELECTION, past_option
from jobyard_cli.options import json_option, limit_option, taking
from jobyard_cli.output import cell, print_facts, print_json, print_table, printable

_LEVELS = "_▁▂▃▄▅▆▇█"
_MOST_TREND_CHARS = 25
_COLUMNS: dict[str, Callable[[ErrorGroup], object]] = {
    "Id": lambda group: group.id,
    "App": lambda group: group.app,
    "Type": lambda group: group.type,
    "Error": lambda group: group.exception,
    "Place": lambda group: group.place,
    "Failures": lambda group: f"{group.count:,}",
    "Trend": lambda group: _trend(group),
    "Began in": lambda group: group.first_release,
    "First": lambda group: group.first_at,
    "Last": lambda group: group.last_at,
    "Tenants": lambda group: group.tenant_count or None,
    "Still failed": lambda group: f"{group.failed_jobs:,}",
}

_group_argument = click.argument("group_id", metavar="ID")
_tenant_option = click.option("--tenant", help="Only this tenant's failures.")


@click.group()
def errors() -> None:
    """See failures grouped by cause, and retry a group's jobs."""


@errors.command("list")
@click.option("--type")
@_tenant_option
@taking(SELECTION)
@limit_option(25)
def list_errors(limit: int, as_json: bool, **query: Any) -> None:
    """List the groups, those with the most failures first."""
    body, has_more = first_items("/errors", limit, **query)
    if as_json:
        print_json(body)
        return
    rows = [[column(group) for column in _COLUMNS.values()] for group in decode(body, list[ErrorGroup])]
    print_table(f"Errors (the largest {limit:,})" if has_more else "Errors", list(_COLUMNS), rows)


@errors.command()
@_group_argument
@_tenant_option
@past_option
@json_option
def show(group_id: str, as_json: bool, **query: Any) -> None:
    """Show a group with its tenants and its latest traceback."""
    body = call("GET", path("errors", group_id), **query)
    if as_json:
        print_json(body)
        return
    group = decode(body, ErrorDetails)
    print_facts(
        {name: getattr(group, name) for name in ("id", "app", "type", "exception", "place", "message")}
        | {
            "failures": f"{group.count:,} since {cell(group.since)}",
            "trend": _trend(group),
            "first": f"{cell(group.first_at)}, in release {group.first_release or 'unknown'}",
            "last": f"{cell(group.last_at)}, in release {group.last_release or 'unknown'}",
            "last_job": group.last_job,
            "jobs_still_failed": f"{group.failed_jobs:,}",
            "jobs_waiting_again": f"{group.waiting_jobs:,}",
        }
    )
    if group.tenants:
        title = f"Tenants ({len(group.tenants)} of {group.tenant_count:,})"
        print_table(
            title, ["Tenant", "Failures so far"], [[t.tenant, f"{t.failures:,}"] for t in group.tenants]
        )
    if group.traceback:
        click.echo("\n".join(map(printable, group.traceback.splitlines())))


@errors.command()
@_group_argument
@_tenant_option
@click.option("--dry-run", is_flag=True, help="Only count the jobs.")
@json_option
def retry(group_id: str, tenant: str | None, dry_run: bool, as_json: bool) -> None:
    """Retry the jobs that this error ended, and that are still failed."""
    group = decode(call("GET", path("errors", group_id), tenant=tenant), ErrorGroup)
    wanted = {"app": group.app, "error_group": group.id, "state": "failed,timed_out", "system": group.system}
    asked = {"action": "retry", "filter": wanted | ({"tenant": tenant} if tenant else {}), "dry_run": dry_run}
    body = call("POST", "/jobs/bulk", asked)
    if as_json:
        print_json(body)
    else:
        click.echo(
            f"{counted(decode(body, BulkCount).count, 'job')} {'would be ' if dry_run else ''}retried."
        )


def _trend(group: ErrorGroup) -> str:
    step = math.ceil(len(group.trend) / _MOST_TREND_CHARS)
    counts = [sum(group.trend[start : start + step]) for start in range(0, len(group.trend), step)]
    return "".join(_LEVELS[math.ceil((len(_LEVELS) - 1) * count / max(*counts, 1))] for count in counts)
