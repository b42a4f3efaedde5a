"""`jobyard types`."""

import click

from jobyard.messages.codec import decode
from jobyard.messages.definitions import Pausable
from jobyard_cli.api import items_of_apps
from jobyard_cli.definitions import Commands, report_pausable, state_of
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table


@click.group()
def types() -> None:
    """List, tune and pause job types."""


@types.command("list")
@click.argument("app", required=False)
@json_option
def list_types(app: str | None, as_json: bool) -> None:
    """List the job types of APP, or of every app."""
    body = items_of_apps(app, "types")
    if as_json:
        print_json(body)
        return
    fields = ("priority", "attempts", "timeout", "queue", "concurrency", "limit")
    print_table(
        "Types",
        ["App", "Name", "State", *map(str.capitalize, fields), "Overridden", "Warnings"],
        [
            [t.app, t.name, state_of(t), *map(t.settings.get, fields), list(t.overrides), t.warnings]
            for t in decode(body, list[Pausable])
        ],
    )


_commands = Commands(types, "type", report_pausable)
_commands.add_show()
_commands.add_set_and_restore("attempts=20")
_commands.add_pause_and_resume()
