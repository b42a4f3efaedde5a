"""`jobyard queues`."""

from typing import get_args

import click

from jobyard.errors import Invalid
from jobyard.messages.codec import decode, encode
from jobyard.messages.definitions import Lane, LaneStatus, Pausable
from jobyard.messages.settings import QueueSettings
from jobyard.names import quoted
from jobyard_cli.api import call, first_items, items_of_apps, path
from jobyard_cli.definitions import Commands, named, report_pausable, revision_option, state_of
from jobyard_cli.jobs.tables import print_jobs
from jobyard_cli.options import json_option, limit_option
from jobyard_cli.output import print_json, print_table
from jobyard_cli.setting_values import assignments

_LANES_SHOWN = 20

_tenant_option = click.option("--tenant", help="Whose lane, in a queue that has per_tenant.")


@click.group()
def queues() -> None:
    """List, change and pause queues and their lanes."""


@queues.command("list")
@click.argument("app", required=False)
@json_option
def list_queues(app: str | None, as_json: bool) -> None:
    """List the queues of APP, or of every app."""
    body = items_of_apps(app, "queues")
    if as_json:
        print_json(body)
        return
    fields = ("block_on_failure", "block_on_timeout", "rate_limit", "per_tenant")
    print_table(
        "Queues",
        [
            "App",
            "Name",
            "State",
            "Blocks on failure",
            "Blocks on timeout",
            "Starts an hour",
            "Per tenant",
            "Warnings",
        ],
        [
            [q.app, q.name, state_of(q), *map(q.settings.get, fields), q.warnings]
            for q in decode(body, list[Pausable])
        ],
    )


@queues.command()
@named
def show(app: str, name: str, as_json: bool) -> None:
    """Show a queue with its settings and its first lanes."""
    report_pausable(call("GET", path("apps", app, "queues", name)), as_json)
    if not as_json:
        _list_lanes(app, name, _LANES_SHOWN, as_json)


@queues.command()
@named
@click.argument("fields", metavar="[FIELD=VALUE]...", nargs=-1)
def create(app: str, name: str, fields: tuple[str, ...], as_json: bool) -> None:
    """Make a queue, as in: create shop ledger block_on_failure=true"""
    queue = assignments(fields, QueueSettings) | {"name": name}
    report_pausable(call("POST", path("apps", app, "queues"), queue), as_json)


@queues.command()
@named
def delete(app: str, name: str, as_json: bool) -> None:
    """Delete a queue that holds no jobs, and that no code declares and no job type names."""
    call("DELETE", path("apps", app, "queues", name))
    if as_json:
        print_json(encode({"deleted": name}))


@queues.command()
@named
@click.option("--status", type=click.Choice(get_args(LaneStatus)))
@_tenant_option
@click.option("--key")
@limit_option(100)
def lanes(app: str, name: str, limit: int, as_json: bool, **wanted: str | None) -> None:
    """List a queue's lanes, sorted by tenant and key."""
    _list_lanes(app, name, limit, as_json, **wanted)


@queues.command()
@named
@_tenant_option
@click.option("--key", help="The lane's key. [default: the lane of jobs without a key]")
@limit_option(100)
def line(app: str, name: str, tenant: str | None, key: str | None, limit: int, as_json: bool) -> None:
    """List the jobs of one lane, in the order in which they run."""
    body, has_more = first_items(path("apps", app, "queues", name, "jobs"), limit, tenant=tenant, key=key)
    print_jobs(f"In line (the first {limit:,})" if has_more else "In line", body, as_json)


@queues.command()
@named
@click.argument("starts")
@_tenant_option
@click.option("--key", help="Only for this lane. An empty key is the lane of the jobs that have none.")
@revision_option
def rate(
    app: str, name: str, starts: str, tenant: str | None, key: str | None, revision: int | None, as_json: bool
) -> None:
    """Limit each lane, or one lane, to STARTS jobs an hour. 0 starts nothing; `default` clears it."""
    if not (starts == "default" or starts.isdecimal()):
        raise Invalid(f'{quoted(starts)} is not a rate: give the starts an hour, like 3600, or "default"')
    change = {"rate_limit": None if starts == "default" else int(starts)}
    if key is None and tenant is not None:
        raise Invalid('--tenant: give the lane\'s --key too, or --key "" for the lane of the jobs with none')
    if key is None:
        report_pausable(
            call("PATCH", path("apps", app, "queues", name, "settings"), change, revision), as_json
        )
        return
    body = call("PATCH", path("apps", app, "queues", name, "lanes"), change, revision, tenant=tenant, key=key)
    if as_json:
        print_json(body)
    else:
        _print_lanes("Lane", [decode(body, Lane)])


_commands = Commands(queues, "queue", report_pausable)
_commands.add_set_and_restore("rate_limit=3600")
_commands.add_pause_and_resume()


def _list_lanes(app: str, name: str, limit: int, as_json: bool, **wanted: str | None) -> None:
    body, has_more = first_items(path("apps", app, "queues", name, "lanes"), limit, **wanted)
    if as_json:
        print_json(body)
    else:
        _print_lanes(f"Lanes (the first {limit:,})" if has_more else "Lanes", decode(body, list[Lane]))


def _print_lanes(title: str, found: list[Lane]) -> None:
    print_table(
        title,
        ["Tenant", "Key", "Status", "Length", "First job", "Starts an hour"],
        [
            [lane.tenant, lane.key, lane.status, lane.length, lane.first_job, lane.rate_limit]
            for lane in found
        ],
    )
