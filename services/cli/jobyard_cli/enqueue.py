"""`jobyard enqueue`."""

import os
import secrets

import click
from msgspec import Raw

from jobyard.errors import Invalid, JobFailed
from jobyard.messages.codec import decode, encode
from jobyard.messages.jobs import Standing
from jobyard.names import check_name
from jobyard_cli.api import call, with_api
from jobyard_cli.output import json_option, print_json


@click.command()
@click.argument("app")
@click.argument("type_name", metavar="TYPE")
@click.option("--args", metavar="JSON", default="{}", help="The arguments, as in '{\"order_id\": 7}'.")
@click.option("--options", metavar="JSON", default="{}", help='As in \'{"delay": "1h", "tenant": "acme"}\'.')
@click.option(
    "--wait", is_flag=True, help="Wait for the job to end, and print its result. Exits 1 unless it completes."
)
@json_option
def enqueue(app: str, type_name: str, args: str, options: str, wait: bool, as_json: bool) -> None:
    """Enqueue a job, and print its id."""
    from jobyard.client.over_http import poll_until_ended

    named = {
        "app": check_name("app", app),
        "type": check_name("type", type_name),
        "args": json_object("--args", args),
    }
    body = encode(json_object("--options", options) | named)
    answer = with_api(lambda api: api.call("POST", "/jobs", body, key=secrets.token_hex(12)))
    job = decode(answer.body, Standing)
    if answer.status == 200:
        click.echo(f"Job {job.id} exists already.", err=True)
    if not wait:
        print_json(answer.body if as_json else encode(job.id))
        return
    ending = with_api(lambda api: poll_until_ended(api, job.id))
    if as_json or ending.state == "completed":
        print_json(call("GET", f"/jobs/{job.id}") if as_json else ending.result)
    if ending.state != "completed":
        raise JobFailed(job.id, ending.state, ending.reason, ending.error)


def json_object(option: str, text: str) -> dict[str, Raw]:
    try:
        return decode(os.fsencode(text), dict[str, Raw])
    except Invalid as error:
        raise Invalid(f"{option}: {error}") from None
