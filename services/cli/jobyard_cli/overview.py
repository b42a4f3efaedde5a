"""`jobyard overview`."""

import click

from jobyard.messages.api import JobSummary, Overview, ServerView
from jobyard.messages.codec import decode
from jobyard.messages.figures import DayTotals, Endings
from jobyard_cli.api import call
from jobyard_cli.jobs.tables import lateness, progress
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table


@click.command()
@click.option("--app", help="List only this app's servers and jobs.")
@click.option(
    "--rows", type=click.IntRange(1, 100), default=20, show_default=True, help="Jobs in each table."
)
@click.option("--system", is_flag=True, help="Include system jobs.")
@json_option
def overview(app: str | None, rows: int, system: bool, as_json: bool) -> None:
    """Show the servers, what runs, what waits, why and until when, and the past day's totals."""
    body = call("GET", "/overview", app=app, system=system)
    if as_json:
        print_json(body)
        return
    found = decode(body, Overview)
    if found.outage:
        click.echo(f"Warning: {found.outage}. What is said of the servers may be out of date.", err=True)
    print_table(
        "Servers",
        ["Name", "App", "Version", "State", "CPUs", "Slots in use", "CPU load", "Snapshot"],
        [_server(server) for server in found.servers],
    )
    shared = ["Id", "Type", "Tenant", "Description", "Started by", "Owner", "Priority", "Created"]
    print_table(
        _title("Running", found.counts.running, rows),
        [*shared, "Started", "Slots", "Server", "Progress", "Late by"],
        [
            [*_shared(job), job.started_at, job.slots, job.server, progress(job), lateness(job)]
            for job in found.running[:rows]
        ],
    )
    print_table(
        _title("Waiting", found.counts.waiting, rows, found.counts.waiting_is_lower_bound),
        [*shared, "Waits for", "Reason", "Expected start"],
        [[*_shared(job), job.waits_for, job.reason, job.expected_start] for job in found.waiting[:rows]],
    )
    day = decode(call("GET", "/totals", app=app, system=system), DayTotals)
    click.echo(
        f"Past 24 hours: {day.completed.ended:,} completed,"
        f" {_ended(day.failed, 'failed')}, {_ended(day.canceled, 'canceled')}"
    )


def _ended(endings: Endings, state: str) -> str:
    gone = endings.ended - (endings.listed or 0)
    return f"{endings.ended:,} {state}" + (
        f" ({gone:,} of them since retried or cleaned up)" if gone > 0 else ""
    )


def _title(word: str, count: int, rows: int, has_more: bool = False) -> str:
    return f"{word} (first {rows} of {'at least ' * has_more}{count:,})" if count > rows else word


def _server(server: ServerView) -> list[object]:
    cpu_load = None if server.cpu_load is None else f"{server.cpu_load:.0%}"
    load = [f"{server.cpus:g}", f"{server.active_slots} of {server.slots}", cpu_load]
    return [server.name, server.app, server.version, server.state, *load, server.snapshot_at]


def _shared(job: JobSummary) -> list[object]:
    return [
        job.id,
        job.type,
        job.tenant,
        job.description,
        job.started_by,
        job.owner,
        job.priority,
        (job.state == "running" and job.run_at) or job.created_at,
    ]
