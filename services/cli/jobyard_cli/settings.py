"""`jobyard settings`."""

from typing import IO

import click

from jobyard.errors import Invalid
from jobyard.messages.changes import Differences
from jobyard.messages.codec import decode
from jobyard.messages.definitions import Overrides
from jobyard_cli.api import call, path
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table


@click.group()
def settings() -> None:
    """Keep an app's overrides in a YAML file."""


@settings.command()
@click.argument("app")
@json_option
def export(app: str, as_json: bool) -> None:
    """Print all of APP's overrides."""
    from jobyard_cli.settings_file import write_overrides

    body = call("GET", path("apps", app, "overrides"))
    if as_json:
        print_json(body)
    else:
        click.echo(write_overrides(decode(body, Overrides)), nl=False)


@settings.command()
@click.argument("apps", metavar="[APP]", nargs=-1)
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show the difference, and save nothing.")
@json_option
def apply(apps: tuple[str, ...], file: IO[bytes], dry_run: bool, as_json: bool) -> None:
    """Make FILE's overrides the app's only ones. Those that it leaves out are cleared."""
    from jobyard_cli.settings_file import MOST_BYTES, read_overrides

    if len(apps) > 1:
        raise click.UsageError("give one FILE, and at most one APP before it")
    app = next(iter(apps), None)
    try:
        overrides = read_overrides(file.read(MOST_BYTES + 1), app)
    except Invalid as error:
        raise Invalid(f"{file.name}: {error}") from None
    body = call("PUT", path("apps", app or overrides.app or "", "overrides"), overrides, dry_run=dry_run)
    if as_json:
        print_json(body)
        return
    found = decode(body, Differences)
    rows = [
        [c.kind, c.name, c.field, *("(default)" if v is None else v for v in (c.before, c.after)), c.tenant]
        for c in found.changes
    ]
    headings = ["Kind", "Name", "Field", "From", "To", "Tenant"]
    print_table("Would change" if dry_run else "Changed", headings, rows)
    if found.count > len(rows):
        click.echo(f"And {found.count - len(rows):,} more.")
