"""`jobyard apps`."""

import click

from jobyard.messages.codec import decode
from jobyard.messages.definitions import Definition
from jobyard_cli.api import all_items
from jobyard_cli.definitions import Commands, report_definition
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table


@click.group()
def apps() -> None:
    """List apps, and tune their own settings."""


@apps.command("list")
@json_option
def list_apps(as_json: bool) -> None:
    """List the apps."""
    body = all_items("/apps")
    if as_json:
        print_json(body)
        return
    fields = ("cycle", "fair", "allow_run_now", "notify")
    print_table(
        "Apps",
        ["Name", "Cycle", "Fair", "Allows run now", "Notifies", "Warnings"],
        [
            [each.name, *map(each.settings.get, fields), each.warnings]
            for each in decode(body, list[Definition])
        ],
    )


_commands = Commands(apps, "app", report_definition)
_commands.add_show()
_commands.add_set_and_restore("notify=ops@example.com")
