"""`jobyard queues`."""

from typing import Any, get_args

import click
from msgspec import Raw

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.messages.api import Page
from jobyard.messages.codec import decode, encode
from jobyard.messages.definitions import Definition, Lane, LaneStatus, Pausable
from jobyard.messages.settings import LimitSettings, QueueSettings
from jobyard.names import quoted
from jobyard_cli.api import all_items, call, path
from jobyard_cli.output import json_option, print_facts, print_json, print_table
from jobyard_cli.setting_values import assignments, print_settings

_LANES_SHOWN = 20


def named(command: Any) -> Any:
    return click.argument("app")(click.argument("name")(json_option(command)))


def pause_options(command: Any) -> Any:
    span = click.option("--for", "span", metavar="DURATION", help="As in 15m. Without it, until resumed.")
    return span(click.option("--note", help="Why, for the record.")(command))


def report_pause(body: bytes, as_json: bool) -> None:
    """Says whether a queue or a type is paused."""
    if as_json:
        print_json(body)
    else:
        print_facts(_facts(decode(body, Pausable)))


@click.group()
def queues() -> None:
    """Look into, tune and pause queues, their lanes, and shared limits."""


@queues.command("list")
@click.argument("app", required=False)
@json_option
def list_queues(app: str | None, as_json: bool) -> None:
    """List the queues of APP, or of every app."""
    body = _of_apps(app, "queues")
    if as_json:
        print_json(body)
        return
    fields = ("block_on_failure", "block_on_timeout", "rate_limit")
    print_table(
        "Queues",
        ["App", "Name", "State", "Blocks on failure", "Blocks on timeout", "Starts an hour", "Warnings"],
        [
            [q.app, q.name, _facts(q)["state"], *map(q.settings.get, fields), q.warnings]
            for q in decode(body, list[Pausable])
        ],
    )


@queues.command()
@named
def show(app: str, name: str, as_json: bool) -> None:
    """Show a queue with its settings and its first lanes."""
    _report(call("GET", path("apps", app, "queues", name)), as_json)
    if not as_json:
        _list_lanes(app, name, _LANES_SHOWN, as_json)


@queues.command()
@named
@click.argument("fields", metavar="[FIELD=VALUE]...", nargs=-1)
def create(app: str, name: str, fields: tuple[str, ...], as_json: bool) -> None:
    """Make a queue, as in: create shop ledger block_on_failure=true"""
    queue = assignments(fields, QueueSettings) | {"name": name}
    _report(call("POST", path("apps", app, "queues"), queue), as_json)


@queues.command()
@click.argument("app")
@click.argument("name")
def delete(app: str, name: str) -> None:
    """Delete a queue that holds no jobs and that no job type names."""
    call("DELETE", path("apps", app, "queues", name))


@queues.command("set")
@named
@click.argument("fields", metavar="FIELD=VALUE...", nargs=-1, required=True)
def set_fields(app: str, name: str, fields: tuple[str, ...], as_json: bool) -> None:
    """Override settings, as in rate_limit=3600. FIELD= restores that field's default."""
    route = path("apps", app, "queues", name, "settings")
    _report(call("PATCH", route, assignments(fields, QueueSettings)), as_json)


@queues.command()
@named
@pause_options
def pause(app: str, name: str, span: str | None, note: str | None, as_json: bool) -> None:
    """Start no jobs of a queue. They are still accepted."""
    report_pause(
        call("POST", path("apps", app, "queues", name, "pause"), {"for": span, "note": note}), as_json
    )


@queues.command()
@named
def resume(app: str, name: str, as_json: bool) -> None:
    """End a queue's pause."""
    report_pause(call("POST", path("apps", app, "queues", name, "resume")), as_json)


@queues.command()
@named
@click.option("--status", type=click.Choice(get_args(LaneStatus)))
@click.option("--key")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True)
def lanes(app: str, name: str, status: str | None, key: str | None, limit: int, as_json: bool) -> None:
    """List a queue's lanes, by key."""
    _list_lanes(app, name, limit, as_json, status=status, key=key)


@queues.command()
@named
@click.argument("starts")
@click.option("--key", help="Only for this lane. An empty key is the lane of the jobs that have none.")
def rate(app: str, name: str, starts: str, key: str | None, as_json: bool) -> None:
    """Allow so many STARTS an hour in each lane, or in one. 0 starts nothing; `default` clears it."""
    if not (starts == "default" or starts.isdecimal()):
        raise Invalid(f'{quoted(starts)} is no rate: give the starts an hour, like 3600, or "default"')
    change = {"rate_limit": None if starts == "default" else int(starts)}
    if key is None:
        _report(call("PATCH", path("apps", app, "queues", name, "settings"), change), as_json)
        return
    body = call("PATCH", path("apps", app, "queues", name, "lanes"), change, key=key)
    if as_json:
        print_json(body)
    else:
        _print_lanes("Lane", [decode(body, Lane)])


@queues.command("limits")
@click.argument("app", required=False)
@json_option
def list_limits(app: str | None, as_json: bool) -> None:
    """List the shared rate limits of APP, or of every app."""
    body = _of_apps(app, "limits")
    if as_json:
        print_json(body)
        return
    print_table(
        "Shared limits",
        ["App", "Name", "Rate", "Per tenant", "Warnings"],
        [
            [each.app, each.name, each.settings.get("rate"), each.settings.get("per_tenant"), each.warnings]
            for each in decode(body, list[Definition])
        ],
    )


@queues.command("set-limit")
@named
@click.argument("fields", metavar="FIELD=VALUE...", nargs=-1, required=True)
def set_limit(app: str, name: str, fields: tuple[str, ...], as_json: bool) -> None:
    """Override a shared limit, as in rate=50/1m. FIELD= restores that field's default."""
    body = call("PATCH", path("apps", app, "limits", name, "settings"), assignments(fields, LimitSettings))
    if as_json:
        print_json(body)
    else:
        print_settings(decode(body, Definition))


def _of_apps(app: str | None, collection: str) -> bytes:
    apps = [app] if app else [each.name for each in decode(all_items("/apps"), list[Definition])]
    return encode(
        [item for each in apps for item in decode(all_items(path("apps", each, collection)), list[Raw])]
    )


def _list_lanes(app: str, name: str, limit: int, as_json: bool, **wanted: str | None) -> None:
    route, found, cursor = path("apps", app, "queues", name, "lanes"), list[Lane](), None
    while True:
        most = min(limit - len(found), limits.PAGE_ROWS)
        page = decode(call("GET", route, limit=most, cursor=cursor, **wanted), Page[Lane])
        found, cursor = found + page.items, page.next
        if not cursor or len(found) >= limit:
            break
    if as_json:
        print_json(encode(found))
    else:
        _print_lanes(f"Lanes (the first {limit:,})" if cursor else "Lanes", found)


def _print_lanes(title: str, found: list[Lane]) -> None:
    print_table(
        title,
        ["Key", "Status", "Length", "First job", "Starts an hour"],
        [[lane.key, lane.status, lane.length, lane.first_job, lane.rate_limit] for lane in found],
    )


def _facts(defined: Pausable) -> dict[str, object]:
    facts: dict[str, object] = {"name": defined.name, "state": "paused" if defined.paused else "active"}
    if defined.paused and (held := defined.pause):
        facts |= {"paused_by": held.by, "until": held.until or "resumed", "note": held.note}
    return facts | {"warnings": defined.warnings}


def _report(body: bytes, as_json: bool) -> None:
    report_pause(body, as_json)
    if not as_json:
        print_settings(decode(body, Definition))
