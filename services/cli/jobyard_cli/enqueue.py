"""`jobyard enqueue`."""

import dataclasses
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from jobyard.errors import Invalid, JobFailed, NotFound
from jobyard.messages.codec import decode, encode
from jobyard.messages.jobs import Standing
from jobyard.names import check_name
from jobyard.tracing import continuing, current_traceparent, sending, valid_traceparent
from jobyard_cli.api import call, with_api
from jobyard_cli.options import json_object, json_option, taking
from jobyard_cli.output import print_json
from jobyard_server.telemetry.exporting import export_traces, flush

_FILE_OPTIONS = [
    click.option("--key-field", metavar="F", help="The column that holds each job's lane key."),
    click.option(
        "--column", metavar="TITLE=PARAMETER", multiple=True, help="Give this column to a parameter."
    ),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave this column out."),
    click.option("--encoding", help="The file's, as in cp1252, if it is not UTF-8 or marked UTF-16."),
    click.option("--decimal-mark", type=click.Choice([".", ","]), help="How to read 1.234 and 1,234."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2024."),
    click.option("--no-totals", is_flag=True, help="Every row is a job, even if it looks like totals."),
    click.option(
        "--skip", metavar="N", type=click.IntRange(0), default=0, help="Leave out the first N rows."
    ),
    click.option("--again", is_flag=True, help="Enqueue anew a file that was enqueued in the past 24 hours."),
    click.option("--again-as", metavar="NAME", help="Like --again, but a repeat with this NAME resumes."),
]


@click.command()
@click.argument("app")
@click.argument("type_name", metavar="TYPE")
@click.option("--args", metavar="JSON", help="The arguments, as in '{\"order_id\": 7}'.")
@click.option("--from", "file", metavar="FILE", help="CSV or JSON Lines, or - for standard input.")
@click.option("--options", metavar="JSON", default="{}", help='As in \'{"delay": "1h", "tenant": "acme"}\'.')
@click.option(
    "--wait", is_flag=True, help="Wait for the end, and print one job's result. Exits 1 unless all complete."
)
@taking(_FILE_OPTIONS)
@json_option
def enqueue(
    app: str,
    type_name: str,
    args: str | None,
    file: str | None,
    options: str,
    wait: bool,
    as_json: bool,
    **of_file: Any,
) -> None:
    """Enqueue a job and print its id, or enqueue one job for each row of a file.

    Every row is checked first. If the command breaks off, run it again: it stores only the missing rows.
    """
    click.get_current_context().with_resource(_traced())
    app, type_name = check_name("app", app), check_name("type", type_name)
    if file is None:
        if given := [name for name, value in of_file.items() if value]:
            raise click.UsageError(f"--{given[0].replace('_', '-')} needs --from FILE")
        _enqueue_one(app, type_name, "{}" if args is None else args, options, wait, as_json)
        return
    if args is not None:
        raise click.UsageError("give --args or --from, not both")
    if of_file["again"] and of_file["again_as"]:
        raise click.UsageError("give --again or --again-as, not both")
    from jobyard_cli.fan_out.command import FanOut, fan_out
    from jobyard_cli.fan_out.reading import Reading

    reading = Reading(**{field.name: of_file.pop(field.name) for field in dataclasses.fields(Reading)})
    fan_out(
        FanOut(
            app=app,
            type=type_name,
            file=file,
            reading=reading,
            options=json_object("--options", options),
            wait=wait,
            as_json=as_json,
            **of_file,
        )
    )


@contextmanager
def _traced() -> Iterator[None]:
    """OpenTelemetry's tools give a command its parent span in TRACEPARENT."""
    export_traces("cli")
    try:
        with continuing(valid_traceparent(os.environ.get("TRACEPARENT"))):
            yield
    finally:
        flush(2)


def _enqueue_one(app: str, type_name: str, args: str, options: str, wait: bool, as_json: bool) -> None:
    from jobyard.client.over_http import poll

    named = {"app": app, "type": type_name, "args": json_object("--args", args)}
    chosen = json_object("--options", options)
    if clash := sorted(chosen.keys() & named.keys()):
        raise Invalid(f"--options: {clash[0]} is no option: leave it out")
    body = encode(chosen | named)
    with sending(app, type_name, current_traceparent()):
        answer = with_api(lambda api: api.call("POST", "/jobs", body, key=secrets.token_hex(12)))
    job = decode(answer.body, Standing)
    if answer.status == 200:
        click.echo(f"Job {job.id} exists already.", err=True)
    if not wait:
        print_json(answer.body if as_json else encode(job.id))
        return
    ending = with_api(lambda api: poll(api, job.id, until=lambda found: not found or found.has_ended))
    if not ending:
        raise NotFound(f"there is no job {job.id}")
    if as_json or ending.state == "completed":
        print_json(call("GET", f"/jobs/{job.id}") if as_json else ending.result)
    if ending.state != "completed":
        raise JobFailed(job.id, ending.state, ending.reason, ending.error)
