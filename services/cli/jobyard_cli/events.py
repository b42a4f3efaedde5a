"""`jobyard events`."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from jobyard.errors import Unavailable
from jobyard.messages.codec import decode
from jobyard.messages.events import Event
from jobyard_cli.api import address_of, with_api
from jobyard_cli.output import cell, print_json, printable

if TYPE_CHECKING:
    from jobyard.client.http import Api

_RECONNECT_SECONDS = 1


@click.command()
@click.option("--app")
@click.option("--type", help="A job type or a task.")
@click.option("--tenant")
@click.option("--event", multiple=True, help="As in failed, or paused; may repeat.")
@click.option("--json", "as_json", is_flag=True, help="Print one CloudEvent a line, for programs.")
def events(event: tuple[str, ...], as_json: bool, **wanted: str | None) -> None:
    """Print events as they happen, until Ctrl-C."""
    address = address_of("/events", event=",".join(event) if event else None, **wanted)
    with suppress(KeyboardInterrupt):
        with_api(lambda api: _follow(api, address, as_json))


async def _follow(api: "Api", address: str, as_json: bool) -> None:
    """Once it has been connected, it outlasts any outage and goes on after the last event that it printed."""
    position, is_following = dict[str, str](), False
    while True:
        try:
            async with api.stream(address, position) as lines:
                async for message in _messages(lines):
                    if not is_following:
                        click.echo("Following events. Ctrl-C stops.", err=True)
                        is_following = True
                    if message.get("event") == "expired":
                        click.echo("Some events expired before they could be read.", err=True)
                    elif "data" in message:
                        _print(message["data"], as_json)
                    if "id" in message:
                        position["Last-Event-ID"] = message["id"]
        except Unavailable:
            if not position:
                raise
        if is_following:
            click.echo("The connection is lost. Trying again.", err=True)
            is_following = False
        await asyncio.sleep(_RECONNECT_SECONDS)


async def _messages(lines: AsyncIterable[bytes]) -> AsyncIterator[dict[str, str]]:
    """Each server-sent event's fields. One that the connection cuts short is left out, with its id."""
    fields: dict[str, str] = {}
    async for line in lines:
        if line in (b"\n", b"\r\n"):
            yield fields
            fields = {}
        else:
            name, _, value = line.decode(errors="replace").partition(":")
            fields[name] = value.strip()


def _print(data: str, as_json: bool) -> None:
    if as_json:
        print_json(data.encode(), on_one_line=True)
        return
    event = decode(data, Event)
    _, kind, happened = event.type.split(".")
    facts = {name: value for name, value in event.data.items() if name not in ("id", "app", "sequence")}
    what = printable(f"{event.data.get('app')} {kind} {event.subject} {happened}")
    click.echo(f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}  {what}  {cell(facts)}")
