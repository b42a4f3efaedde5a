"""`jobyard jobs steps` and `jobyard jobs signal`."""

import os

import click
from msgspec import Raw, Struct, structs

from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.steps import KeptSignal, Step
from jobyard_cli.api import all_items, call, path
from jobyard_cli.jobs.tables import print_jobs
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table


class _Signaled(Struct):
    reason: str | None = None


@click.command()
@click.argument("job_id", metavar="ID")
@json_option
def steps(job_id: str, as_json: bool) -> None:
    """List a flow's calls, and the signals that it has not taken. --json shows long values in full."""
    calls, signals = (all_items(path("jobs", job_id, each)) for each in ("steps", "signals"))
    if as_json:
        print_json(b'{"steps":%b,"signals":%b}' % (calls, signals))
        return
    print_table(
        "Calls",
        ["Name", "Kind", "State", "Started", "Finished", "Until", "Jobs", "Value", "Error"],
        map(_row, decode(calls, list[Step])),
    )
    if kept := decode(signals, list[KeptSignal]):
        print_table(
            "Signals that it has not taken",
            ["Name", "State", "By", "Time", "Value", "Error"],
            [[each.name, each.state, each.by, each.at, _text(each.value), each.error] for each in kept],
        )


@click.command()
@click.argument("job_id", metavar="ID")
@click.argument("name")
@click.option(
    "--value", metavar="JSON", default="null", help="The signal's value, as JSON. Text needs double quotes."
)
@json_option
def signal(job_id: str, name: str, value: str, as_json: bool) -> None:
    """Send a flow a signal. It is kept until the handler waits for it."""
    try:
        body = {"value": decode(os.fsencode(value), Raw)}
    except Invalid as error:
        raise Invalid(f"--value: {error}. Text needs double quotes, as in --value '\"yes\"'") from None
    answer = call("POST", path("jobs", job_id, "signals", name), body)
    if as_json:
        print_json(answer)
    else:
        print_jobs("Jobs", b"[%b]" % answer, as_json)
        if decode(answer, _Signaled).reason == "signal":
            click.echo(
                f"It still waits for a signal. `jobyard jobs steps {job_id}` lists the untaken ones.",
                err=True,
            )


def _row(step: Step) -> list[object]:
    error = f"{step.error_type}: {step.error}" if step.error_type else step.job and step.job.error
    return [
        step.name,
        step.kind,
        "differs" if step.differs else step.state,
        step.started_at,
        step.finished_at,
        step.until if step.state == "waiting" else None,
        _jobs(step),
        _text(step.value),
        error,
    ]


def _jobs(step: Step) -> object:
    if job := step.job:
        return f"{job.id or ''} {job.type}, {job.state or 'not started'}".strip()
    return step.children and {name: jobs for name, jobs in structs.asdict(step.children).items() if jobs}


def _text(value: Raw) -> str | None:
    return None if bytes(value) == b"null" else bytes(value).decode()


COMMANDS = [steps, signal]
