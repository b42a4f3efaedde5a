"""`jobyard subscribers`."""

import click

from jobyard.messages.codec import decode, encode
from jobyard.messages.subscribers import Subscriber
from jobyard_cli.api import all_items, call, path
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table


@click.group()
def subscribers() -> None:
    """List and forget the names that subscribe to events."""


@subscribers.command("list")
@json_option
def list_subscribers(as_json: bool) -> None:
    """List the names, with their filters and how many events each is behind."""
    body = all_items("/subscribers")
    if as_json:
        print_json(body)
        return
    rows = [
        [s.name, s.app, s.type, s.events, s.behind, s.waiting_since] for s in decode(body, list[Subscriber])
    ]
    print_table("Subscribers", ["Name", "App", "Type", "Events", "Behind", "Waiting since"], rows)


@subscribers.command()
@click.argument("name")
@json_option
def forget(name: str, as_json: bool) -> None:
    """Forget how far a name has read. The next subscriber with that name starts as a new one."""
    call("DELETE", path("subscribers", name))
    if as_json:
        print_json(encode({"forgotten": name}))
