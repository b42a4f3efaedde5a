"""The command: it chooses the checks, runs them side by side, and prints what they found."""

import asyncio
import logging
import os
import sys

import click

from jobyard.errors import Invalid
from jobyard.mail_addresses import check_address
from jobyard.names import check_name
from jobyard_cli.doctor.findings import Check, Finding, findings_of, ok
from jobyard_cli.output import printable
from jobyard_server.runtime import environment

_COLORS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


@click.command()
@click.option("--running", is_flag=True, help="Also fail if the tables, the stream or a service is missing.")
@click.option("--executor", metavar="APP", help="Check only NATS, with the user of this app's executors.")
@click.option("--client", metavar="APP", help="Check only NATS, with the user of this app's clients.")
@click.option("--subscriber", metavar="NAME=APP", help="Check only NATS, with the user of this subscriber.")
@click.option("--mail-to", metavar="ADDRESS", help="Send a test mail to this address.")
def doctor(
    running: bool, executor: str | None, client: str | None, subscriber: str | None, mail_to: str | None
) -> None:
    """Check an installation with the variables that its services have. It changes nothing."""
    from jobyard.client.addresses import addresses

    if sum(each is not None for each in (executor, client, subscriber, mail_to)) > 1:
        raise click.UsageError("give only one of --executor, --client, --subscriber and --mail-to")
    os.environ.update(addresses("JOBYARD_NATS_URL", "JOBYARD_DATABASE_URL"))
    try:
        checks = _checks(running, executor, client, subscriber, mail_to)
    except Invalid as error:
        raise click.UsageError(str(error)) from None
    # The findings say all that the connections would log.
    logging.disable()
    levels = [finding.level for finding in asyncio.run(_report(checks))]
    click.echo(f"Failures: {levels.count('FAIL')}. Warnings: {levels.count('warn')}.")
    sys.exit(1 if "FAIL" in levels else 0)


def _checks(
    must_run: bool, executor: str | None, client: str | None, subscriber: str | None, mail_to: str | None
) -> dict[str, Check]:
    from jobyard_cli.doctor import nats_rights
    from jobyard_cli.doctor.mail import check_mail
    from jobyard_cli.doctor.nats import check_nats
    from jobyard_cli.doctor.postgres import check_postgres
    from jobyard_cli.doctor.single_sign_on import check_single_sign_on

    if executor is not None:
        role = nats_rights.executor(check_name("--executor", executor))
    elif client is not None:
        role = nats_rights.client(check_name("--client", client))
    elif subscriber is not None:
        name, _, app = subscriber.partition("=")
        if not app:
            raise Invalid("--subscriber: name its app, as in billing=shop, or all with 'billing=*'")
        read = None if app == "*" else check_name("app", app)
        role = nats_rights.subscriber(check_name("--subscriber", name), read)
    else:
        if mail_to is not None:
            check_address("--mail-to", mail_to)
        return {
            "Variables": _check_variables(),
            "PostgreSQL": check_postgres(must_run=must_run),
            "NATS": check_nats(nats_rights.services(), must_run=must_run),
            "Mail": check_mail(mail_to),
            "Single sign-on": check_single_sign_on(),
        }
    return {"NATS": check_nats(role, must_run=must_run)}


async def _check_variables() -> Check:
    """Those that no other check reads."""
    for name, read in (
        ("JOBYARD_LEASE", environment.lease),
        ("JOBYARD_ADMIN_TOKEN", environment.admin_token),
    ):
        try:
            read()
        except Invalid as error:
            yield Finding("FAIL", str(error))
        else:
            if os.environ.get(name):
                yield ok(f"{name} is well formed")


async def _report(checks: dict[str, Check]) -> list[Finding]:
    runs = {title: asyncio.create_task(findings_of(check)) for title, check in checks.items()}
    for title, run in runs.items():
        if findings := await run:
            click.secho(title, bold=True)
        for level, words, remedy in findings:
            click.echo(f"  {click.style(f'{level:4}', fg=_COLORS.get(level))}  {printable(words)}")
            if remedy:
                click.echo(f"        -> {printable(remedy)}")
    return [finding for run in runs.values() for finding in run.result()]
