"""`jobyard limits`."""

import click

from jobyard.messages.codec import decode
from jobyard.messages.definitions import Definition
from jobyard_cli.api import items_of_apps
from jobyard_cli.definitions import Commands, report_definition
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table


@click.group()
def limits() -> None:
    """List and tune shared limits."""


@limits.command("list")
@click.argument("app", required=False)
@json_option
def list_limits(app: str | None, as_json: bool) -> None:
    """List the shared limits of APP, or of every app."""
    body = items_of_apps(app, "limits")
    if as_json:
        print_json(body)
        return
    fields = ("rate", "concurrency", "per_tenant", "key_field")
    print_table(
        "Shared limits",
        ["App", "Name", "Rate", "Concurrency", "Per tenant", "Key field", "Warnings"],
        [
            [each.app, each.name, *map(each.settings.get, fields), each.warnings]
            for each in decode(body, list[Definition])
        ],
    )


_commands = Commands(limits, "limit", report_definition)
_commands.add_show()
_commands.add_set_and_restore("rate=50/1m")
