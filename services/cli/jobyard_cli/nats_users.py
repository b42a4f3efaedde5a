"""The command that writes the NATS users for a set of apps and subscribers."""

import shlex

import click

from jobyard.errors import Invalid
from jobyard.messages.settings import SYSTEM
from jobyard.names import check_name, quoted


@click.command("nats-users")
@click.option(
    "--app",
    "apps",
    multiple=True,
    metavar="APP[=OTHER,...]",
    help="Adds APP-executor and APP-client, which are also clients of the other apps.",
)
@click.option(
    "--subscriber",
    "subscribers",
    multiple=True,
    metavar="NAME=APP",
    help="Adds NAME-subscriber, which reads the events of this app, or with * of all.",
)
def nats_users(apps: tuple[str, ...], subscribers: tuple[str, ...]) -> None:
    """Print NATS users with least privilege, for a NATS server's configuration to include."""
    from jobyard_cli.nats_config import nats_config

    callers, readers = _lists("app", apps), _lists("subscriber", subscribers)
    for app in (*callers, *(other for others in callers.values() for other in others)):
        if check_name("app", app) == SYSTEM:
            raise Invalid(f'the app "{SYSTEM}" is Jobyard\'s own, and has no users but the services')
    for name, read in readers.items():
        if len(read) != 1:
            raise Invalid(f"--subscriber {name}: name one app, as in {name}=shop, or all with '{name}=*'")
        if read != ["*"]:
            check_name("app", read[0])
    options = [*(f"--app={each}" for each in apps), *(f"--subscriber={each}" for each in subscribers)]
    config = nats_config(callers, {name: app for name, [app] in readers.items()})
    click.echo(f"# Written by: {shlex.join(['jobyard', 'nats-users', *options])}")
    click.echo("# The NATS server reads the passwords from its environment. Each must begin with a letter.")
    click.echo(config)


def _lists(option: str, given: tuple[str, ...]) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {}
    for each in given:
        name, _, apps = each.partition("=")
        if check_name(option, name) in lists:
            raise Invalid(f"--{option} {quoted(name)} is given twice")
        lists[name] = list(dict.fromkeys(apps.split(","))) if apps else []
    return lists
