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
    """List and tune shared rate limits."""


@limits.command("list")
@click.argument("app", required=False)
@json_option
def list_limits(app: str | None, as_json: bool) -> None:
    """List the shared rate limits of APP, or of every app."""
    body = items_of_apps(app, "limits")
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


_commands = Commands(limits, "limit", report_definition)
_commands.add_show()
_commands.add_set_and_restore("rate=50/1m")
