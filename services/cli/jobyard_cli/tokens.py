"""`jobyard tokens`."""

from typing import get_args

import click

from jobyard.messages.codec import decode, encode
from jobyard.messages.tokens import IssuedToken, Role, Token
from jobyard_cli.api import all_items, call, path
from jobyard_cli.options import json_option
from jobyard_cli.output import print_json, print_table, printable


@click.group()
def tokens() -> None:
    """Make, list and revoke tokens for the API."""


@tokens.command()
@click.argument("name")
@click.option("--role", type=click.Choice(get_args(Role)), required=True)
@click.option("--app", "apps", multiple=True, help="Limit it to this app. May repeat.")
@click.option("--tenant", "tenants", multiple=True, help="Limit it to this tenant. May repeat.")
@click.option("--email")
@click.option("--expires-at", metavar="TIME", help="As in 2030-01-31T00:00:00Z.")
@json_option
def create(as_json: bool, **fields: object) -> None:
    """Make a token, and print it. It cannot be shown again."""
    # An empty value is sent, to be refused: an unset shell variable must not make a token last for ever.
    body = call("POST", "/tokens", {name: value for name, value in fields.items() if value not in (None, ())})
    if as_json:
        print_json(body)
    else:
        click.echo(decode(body, IssuedToken).token)
    for warning in decode(body, IssuedToken).warnings:
        click.echo(f"Warning: {printable(warning)}.", err=True)


@tokens.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    body = all_items("/tokens")
    if as_json:
        print_json(body)
        return
    rows = [[t.name, t.role, t.apps, t.tenants, t.email, t.expires_at] for t in decode(body, list[Token])]
    print_table("Tokens", ["Name", "Role", "Apps", "Tenants", "Email", "Expires"], rows)


@tokens.command()
@click.argument("name")
@json_option
def revoke(name: str, as_json: bool) -> None:
    """Make a token stop working."""
    call("DELETE", path("tokens", name))
    if as_json:
        print_json(encode({"revoked": name}))
