"""The commands that run services, or prepare for them."""

import asyncio
import functools
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from jobyard.durations import Duration
from jobyard.errors import Invalid, JobyardError, Unavailable
from jobyard.messages.leases import MOST_SLOTS
from jobyard_server.runtime import environment
from jobyard_server.runtime.process import ProbeAddress, run_service

_PORT = click.IntRange(1, 65535)
_slots = click.option(
    "--slots", type=click.IntRange(1, MOST_SLOTS), help="How many jobs run at once. [default: 4 per CPU]"
)


def _bytes(text: str) -> int:
    """As Kubernetes writes memory, with or without a B."""
    if not (size := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([mg])(i?)b?", text.strip().lower())):
        raise ValueError(f'"{text}" is not a size: write it like 500MiB or 2GB')
    unit: int = (1024 if size[3] else 1000) ** (2 if size[2] == "m" else 3)
    if not (count := round(float(size[1]) * unit)):
        raise ValueError("it must be above 0: leave the option out for no limit")
    return count


def _check_not_on_windows() -> None:
    if sys.platform == "win32":
        raise JobyardError("on Windows, only Jobyard's clients work: run this in WSL, or in a container")


def _with_probes(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--probe-port", type=_PORT, help="Serve /healthz, /readyz and /metrics on this port.")
    @click.option("--probe-host", default="0.0.0.0", show_default=True, help="The address for --probe-port.")
    @functools.wraps(command)
    def wrapped(probe_host: str, probe_port: int | None, **options: Any) -> None:
        _check_not_on_windows()
        source = click.get_current_context().get_parameter_source("probe_host")
        if probe_port is None and source is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError("--probe-host needs --probe-port")
        command(ProbeAddress(probe_host, probe_port), **options)

    return wrapped


@click.command()
@click.argument("app", metavar="[MODULE:APP]", required=False)
@click.option(
    "--data-dir", type=click.Path(file_okay=False, path_type=Path), default=".jobyard", show_default=True
)
@click.option("--port", type=_PORT, help="The API's port. [default: 8080, or a free one]")
@_slots
@click.option(
    "--reload", is_flag=True, help="Restart the executor when a Python file in this folder changes."
)
def dev(app: str | None, data_dir: Path, port: int | None, slots: int | None, reload: bool) -> None:
    """Run everything on this machine, with its own PostgreSQL and NATS."""
    _check_not_on_windows()
    from jobyard_cli.dev.stack import run_dev
    from jobyard_executor.loading import split_target

    if app:
        split_target(app)
    if (slots or reload) and not app:
        option = "--slots" if slots else "--reload"
        raise click.UsageError(f"{option} needs MODULE:APP, since without it no executor runs")
    run_dev(app, data_dir, port, slots, reload)


@click.command()
def migrate() -> None:
    """Create or upgrade the schema."""
    from jobyard_server.runtime.process import start_logging
    from jobyard_server.schema.migrate import migrate_when_reachable

    start_logging("migrate")
    applied = asyncio.run(migrate_when_reachable(environment.database_url()))
    click.echo(f"Applied {applied} migrations." if applied else "The schema is up to date.")


@click.command()
@click.argument("target", metavar="MODULE:APP")
@click.option(
    "--if-reachable",
    is_flag=True,
    help="If no settings-service answers in 5 s, warn and exit with success.",
)
def register(target: str, if_reachable: bool) -> None:
    """Declare an app's job types and tasks without running it, before a deploy."""
    from jobyard.bus import Bus
    from jobyard.client.addresses import addresses
    from jobyard.messages import subjects
    from jobyard_executor.loading import load_app

    app, url = load_app(target), environment.nats_url(addresses("JOBYARD_NATS_URL"))

    async def declare() -> None:
        async with Bus(url, "jobyard register", subjects.inbox(app.name)) as bus:
            subject, patience = subjects.settings(app.name, "register"), 5 if if_reachable else 60
            await bus.request(subject, app.declaration().pack(), bool, patience)

    try:
        asyncio.run(declare())
    except Unavailable as error:
        if not if_reachable:
            raise
        click.echo(f"Did not register {app.name}, which its executors will do: {error}", err=True)
    else:
        click.echo(f"Registered {app.name}, with {len(app.types)} job types.")


@click.command("settings-service")
@_with_probes
def settings_service(probes: ProbeAddress) -> None:
    """Run the service that keeps definitions, settings and tokens."""
    from jobyard_settings.service import SettingsService

    run_service(
        SettingsService(environment.database_url(), environment.nats_url(), environment.admin_token()), probes
    )


@click.command()
@_with_probes
def scheduler(probes: ProbeAddress) -> None:
    """Run the service that accepts jobs and hands them out."""
    from jobyard_scheduler.mail.settings import mail_settings
    from jobyard_scheduler.service import Scheduler

    urls = environment.database_url(), environment.nats_url()
    run_service(Scheduler(*urls, environment.lease(), mail_settings(os.environ)), probes)


@click.command("overview-api")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=_PORT, default=8080, show_default=True)
@_with_probes
def overview_api(probes: ProbeAddress, host: str, port: int) -> None:
    """Run the HTTP API and the dashboard."""
    from jobyard_overview.service import OverviewApi
    from jobyard_overview.sso.settings import sso_settings

    urls = environment.database_url(), environment.nats_url()
    run_service(OverviewApi(*urls, environment.admin_token(), host, port, sso_settings(os.environ)), probes)


@click.command()
@click.argument("target", metavar="MODULE:APP")
@_slots
@click.option("--name", help="The server's name in the overview. [default: host and process id]")
@click.option("--grace", default="25s", show_default=True, help="How long running jobs get after SIGTERM.")
@click.option("--types", metavar="A,B", help="Take only these job types.")
@click.option(
    "--max-jobs-per-child",
    type=click.IntRange(min=1),
    metavar="N",
    help="Replace the process of plain def handlers after this many jobs.",
)
@click.option(
    "--max-child-memory",
    type=_bytes,
    metavar="SIZE",
    help="Replace the process of plain def handlers if it uses more than this after a job, as in 500MiB.",
)
@_with_probes
def executor(
    probes: ProbeAddress,
    target: str,
    slots: int | None,
    name: str | None,
    grace: str,
    types: str | None,
    max_jobs_per_child: int | None,
    max_child_memory: int | None,
) -> None:
    """Run an app's handlers. MODULE is found from the current folder."""
    from jobyard.client.addresses import addresses
    from jobyard_executor.children.pool import ChildLimits
    from jobyard_executor.service import Executor, Options

    try:
        grace_seconds = Duration.parse(grace).total_seconds()
    except Invalid as error:
        raise Invalid(f"--grace: {error}") from None
    only = None if types is None else [each.strip() for each in types.split(",")]
    # The address may come from the file of `jobyard dev`, and the heartbeat process must inherit it.
    os.environ["JOBYARD_NATS_URL"] = url = environment.nats_url(addresses("JOBYARD_NATS_URL"))
    child_limits = ChildLimits(max_jobs_per_child, max_child_memory)
    Executor(Options(target, url, probes, grace_seconds, slots, name, only, child_limits)).run_until_stopped()


COMMANDS = [dev, migrate, register, settings_service, scheduler, overview_api, executor]
