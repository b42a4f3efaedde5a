"""The steps of a fan-out: check every row, send them, and perhaps wait for them."""

import hashlib
import secrets
import tempfile
from dataclasses import dataclass, replace

import click
from msgspec import Raw

from jobyard import tracing
from jobyard.errors import Invalid, JobyardError
from jobyard.messages.codec import decode, encode
from jobyard.messages.definitions import TypeView
from jobyard.messages.jobs import JobOptions
from jobyard.names import counted
from jobyard_cli.api import call, path, with_api
from jobyard_cli.fan_out.progress import bar, note
from jobyard_cli.fan_out.reading import Reading, read_rows
from jobyard_cli.fan_out.sending import Sending
from jobyard_cli.fan_out.source import Source, open_source
from jobyard_cli.fan_out.spool import Spool
from jobyard_cli.fan_out.totals import check_for_totals
from jobyard_cli.fan_out.waiting import Setbacks, wait_for_all
from jobyard_cli.output import print_json


@dataclass(frozen=True, kw_only=True)
class FanOut:
    app: str
    type: str
    file: str
    encoding: str | None
    reading: Reading
    options: dict[str, Raw]
    no_totals: bool
    skip: int
    again: bool
    again_as: str | None
    wait: bool
    as_json: bool


def fan_out(asked: FanOut) -> None:
    _check_options(asked)
    defined = decode(call("GET", path("apps", asked.app, "types", asked.type)), TypeView)
    try:
        with open_source(asked.file, asked.encoding) as source, tempfile.TemporaryFile() as file:
            spool = Spool(file)
            _check_rows(asked, defined, source, spool)
            with tracing.sending(asked.app, asked.type, tracing.current_traceparent()):
                sending = _send(asked, spool, source.digest)
    except OSError as error:
        raise JobyardError(f"the rows cannot be kept in a temporary file: {error}. Set TMPDIR") from None
    counts = {
        "rows": spool.rows,
        "enqueued": len(sending.ids) - sending.existing,
        "existing": sending.existing,
        "skipped": asked.skip,
    }
    if not asked.as_json:
        click.echo(f"Enqueued {counted(counts['enqueued'], 'job')}.")
        if sending.existing:
            click.echo(
                f"Stored already: {counted(sending.existing, 'row')}. To enqueue them anew, add --again."
            )
    setbacks = _wait(asked, defined, sending) if asked.wait and sending.ids else Setbacks()
    completed = len(sending.ids) - setbacks.by_state.total()
    if asked.as_json:
        print_json(encode(counts | ({"completed": completed, **setbacks.by_state} if asked.wait else {})))
    elif asked.wait:
        click.echo(f"{counted(completed, 'job')} completed.")
    if first := setbacks.first:
        states = ", ".join(f"{count:,} {state}" for state, count in sorted(setbacks.by_state.items()))
        cause = first.error or first.detail
        raise JobyardError(f"not all jobs completed: {states}. The first is job {first.id}: {cause}")


def _check_options(asked: FanOut) -> None:
    try:
        decode(encode(asked.options), JobOptions, "option")
    except Invalid as error:
        raise Invalid(f"--options: {error}") from None
    for name in ("unique", "idempotency_key"):
        if name in asked.options:
            raise Invalid(f"--options: one {name} for every row would make them all one job: leave it out")
    if "key" in asked.options and asked.reading.key_field is not None:
        raise Invalid("give --key-field or a key in --options, not both")


def _check_rows(asked: FanOut, defined: TypeView, source: Source, spool: Spool) -> None:
    reading = asked.reading
    in_queue = defined.settings.get("queue") or "queue" in asked.options
    if reading.key_field is not None and not in_queue:
        advice = """give the type a queue, or add --options '{"queue": "NAME"}'"""
        raise Invalid(f"--key-field: a key picks a lane of a queue, and {asked.type} has no queue: {advice}")
    if reading.key_field is None and in_queue and "key" not in asked.options:
        # The scheduler would refuse a bad key only once the rows before it are stored.
        reading = replace(reading, key_field=defined.settings.get("key_field"))
    with bar("Checking", source.size) as show:
        for row in read_rows(source, defined.args_schema, reading, note):
            spool.add(row)
            if spool.rows % 1000 == 0:
                show(source.position)
    if not asked.no_totals:
        check_for_totals(spool)
    if asked.skip > spool.rows:
        raise Invalid(f"--skip {asked.skip}: the file has only {counted(spool.rows, 'row')}")


def _send(asked: FanOut, spool: Spool, digest: bytes) -> Sending:
    name = secrets.token_hex(4) if asked.again else asked.again_as
    resume = f"with --again-as {name} in place of --again" if asked.again else "again"
    if asked.again:
        # Said first, because a process that is killed says nothing more.
        note(f"Should this break off, run the command {resume}.")
    shared = encode(dict(sorted(asked.options.items())) | {"app": asked.app, "type": asked.type})
    identity = hashlib.sha256(digest + shared + ascii((asked.reading.key_field, name)).encode()).hexdigest()
    batches, sending = spool.batches(shared, identity[:24], asked.skip), Sending()
    try:
        with bar("Enqueuing", spool.rows - asked.skip) as show:
            with_api(lambda api: sending.send(api, batches, show))
    except (JobyardError, KeyboardInterrupt) as error:
        stored = asked.skip + len(sending.ids)
        unsure = f", and perhaps the next {sending.unsure:,}" if sending.unsure else ""
        raise JobyardError(
            f"{str(error) or 'interrupted'}\n"
            f"The first {stored:,} of {counted(spool.rows, 'row')} are stored{unsure}.\n"
            f"To store the rest, run the command {resume} within 24 hours."
            + (f" After that, or with a changed file, add --skip {stored}." if stored else "")
        ) from None
    return sending


def _wait(asked: FanOut, defined: TypeView, sending: Sending) -> Setbacks:
    scope = {
        "app": asked.app,
        "type": asked.type,
        "system": str(bool(defined.settings.get("system"))).lower(),
    }
    ids = sorted(sending.ids)
    with bar("Waiting", None):
        return with_api(lambda api: wait_for_all(api, ids, scope, note))
