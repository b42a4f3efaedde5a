"""`jobyard audit`."""

import click

from jobyard.messages.codec import decode
from jobyard.messages.definitions import AuditRecord
from jobyard_cli.api import first_items
from jobyard_cli.options import json_option, limit_option
from jobyard_cli.output import print_json, print_table

_KINDS = ("app", "type", "task", "queue", "limit", "job", "token", "person", "subscriber")


@click.command()
@click.option("--app")
@click.option("--kind", type=click.Choice(_KINDS))
@click.option("--name", help="The name of what was changed, or a job's id.")
@click.option("--search", "-q", "q", help="A job's id, or part of a name, a tenant or who did it.")
@limit_option(50)
@json_option
def audit(limit: int, as_json: bool, **wanted: str | None) -> None:
    """List who changed what, and who acted on which job, newest first."""
    body, has_more = first_items("/audit", limit, **wanted)
    if as_json:
        print_json(body)
        return
    print_table(
        f"Audit log (the newest {limit:,})" if has_more else "Audit log",
        ["Time", "By", "Action", "App", "Kind", "Name", "Before", "After"],
        [
            [r.at, r.by, r.action, r.app, r.kind, r.name, *_difference(r)]
            for r in decode(body, list[AuditRecord])
        ],
    )


def _difference(record: AuditRecord) -> list[object]:
    """Before and after, without the fields that are the same in both."""
    before, after = record.before or {}, record.after or {}
    return [
        {name: value for name, value in side.items() if value != other.get(name)}
        for side, other in ((before, after), (after, before))
    ]
