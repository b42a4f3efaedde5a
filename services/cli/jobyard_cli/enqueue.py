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
    click.option("--column", metavar="TITLE=PARAMETER", multiple=True, help="Match a column to a parameter."),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave this column out."),
    click.option("--encoding", help="The file's encoding, such as cp1252. [default: UTF-8 or UTF-16]"),
    click.option("--decimal-mark", type=click.Choice([".", ","]), help="How to read 1.234 and 1,234."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2024."),
    click.option("--no-totals", is_flag=True, help="Also enqueue rows that look like totals."),
    click.option(
        "--skip", metavar="N", type=click.IntRange(0), default=0, help="Leave out the first N rows."
    ),
    click.option("--again", is_flag=True, help="Enqueue the same file a second time, within 24 hours."),
    click.option("--again-as", metavar="NAME", help="Like --again, but a repeat with this NAME resumes."),
]

_FILE_FORMATS = """FILES

A file is JSON Lines if its name ends in .jsonl, .ndjson or .json, or if it starts with {. Each line is one
object. Any other file is CSV, separated by commas, semicolons, tabs or |, or by what a first line sep= says.

The header is the line that names the most parameters, among the first 30. Letter case, spaces and
punctuation do not count, so "Amount (EUR)" fills amount_eur. Lines above the header, repeats of it, and empty
rows and columns are left out. A handler with **others gets the remaining columns. An empty file is an error,
because a failed export leaves one. A header with no rows is fine.

\b
A cell is read by its parameter's annotation:
  str, or none         As it is, so 007 stays 007
  int, float, Decimal  1234.5  1,234.5  1.234,5  1 234,5  (12)  12-  $20.00
  bool                 true, yes, y, t, on, 1, and their opposites
  date                 2024-01-31  31.01.2024  1/31/2024  31 Jan 2024
  time, datetime       09:30  9:30:15 PM  09:30+01:00. No zone is added.
  enum, Literal        A value, in any letter case
  bytes, timedelta     Base64, and ISO 8601 such as PT15M
  list, dict, class    JSON

An empty cell gives the parameter's default, or else None, or else empty text. A column may have one currency,
unless the parameter's name says cents. An ambiguous cell is an error, except that 1.234 is a decimal number
in a comma-separated file where no cell has a decimal comma.

A row that looks like a total or a subtotal stops the command. Subtotals are noticed only if they have a
label, such as "North Total", and stand below their rows.

Checked rows wait in a temporary file, under TMPDIR. A repeat within 24 hours stores only the missing rows, if
it has the same file, token, --options and --key-field. Otherwise, resume with --skip.
"""


@click.command(epilog=_FILE_FORMATS)
@click.argument("app")
@click.argument("type_name", metavar="TYPE")
@click.option("--args", metavar="JSON", help="The arguments, as in '{\"order_id\": 7}'.")
@click.option("--from", "file", metavar="FILE", help="CSV or JSON Lines, or - for standard input.")
@click.option(
    "--options",
    metavar="JSON",
    default="{}",
    help='The options, as in \'{"tenant": "acme", "delay": "1h"}\'.',
)
@click.option(
    "--wait", is_flag=True, help="Wait, and print a single job's result. Exit 1 unless all jobs complete."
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
        raise Invalid(f"--options: {clash[0]} is not an option: leave it out")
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
