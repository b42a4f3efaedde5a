"""`jobyard jobs edit`."""

import click
from msgspec import Raw

from jobyard.errors import Invalid
from jobyard.messages.api import Job
from jobyard.messages.codec import decode
from jobyard.names import unknown
from jobyard_cli.api import call, path
from jobyard_cli.options import json_object, json_option
from jobyard_cli.output import print_facts, print_json


@click.command()
@click.argument("job_id", metavar="ID")
@click.option("--args", metavar="JSON", help="An object of the arguments to change. The others stay.")
@click.option("--remove", metavar="NAME", multiple=True, help="An argument to take out; may repeat.")
@json_option
def edit(job_id: str, args: str | None, remove: tuple[str, ...], as_json: bool) -> None:
    """Correct the arguments of a waiting or failed job. A failed one then still needs a retry."""
    if args is None and not remove:
        raise click.UsageError("give --args or --remove")
    given = {} if args is None else json_object("--args", args)
    job = decode(call("GET", path("jobs", job_id)), Job)
    old = decode(job.args, dict[str, Raw])
    if missing := [name for name in remove if name not in old]:
        raise Invalid(f"--remove: {unknown('argument', missing[0], old)}")
    new = {name: value for name, value in old.items() if name not in remove} | given
    body = call("PATCH", path("jobs", job.id), {"args": new}, if_args=job.args_checksum)
    if as_json:
        print_json(body)
        return
    job = decode(body, Job)
    print_facts({"id": job.id, "type": job.type, "state": job.state, "arguments": bytes(job.args).decode()})
    if job.state in ("failed", "timed_out"):
        click.echo(f"To run it again: jobyard jobs retry {job.id}")
