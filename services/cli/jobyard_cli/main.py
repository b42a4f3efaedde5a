"""The command's entry point. A service is imported only by the command that runs it."""

import sys

import click

from jobyard.errors import JobyardError
from jobyard_cli import (
    activity,
    apps,
    audit,
    enqueue,
    errors,
    events,
    figures,
    job_types,
    jobs,
    nats_users,
    overview,
    queues,
    services,
    settings,
    shared_limits,
    subscribers,
    tasks,
    tenants,
    tokens,
)
from jobyard_cli.doctor.command import doctor
from jobyard_cli.options import WithoutRepeats
from jobyard_cli.output import printable
from jobyard_server.runtime.process import collect_garbage_less_often


@click.group(
    cls=WithoutRepeats,
    commands=[
        *services.COMMANDS,
        doctor,
        enqueue.enqueue,
        overview.overview,
        activity.activity,
        jobs.jobs,
        errors.errors,
        figures.figures,
        apps.apps,
        job_types.types,
        tasks.tasks,
        queues.queues,
        shared_limits.limits,
        tenants.tenants,
        settings.settings,
        tokens.tokens,
        audit.audit,
        events.events,
        subscribers.subscribers,
        nats_users.nats_users,
    ],
)
@click.version_option(package_name="jobyard")
def jobyard() -> None:
    """Durable background jobs and recurring tasks."""


def main() -> None:
    collect_garbage_less_often(10_000)
    try:
        jobyard(prog_name="jobyard")
    except JobyardError as error:
        print(
            "Error:",
            *map(printable, str(error).splitlines()),
            sep="\n  " if "\n" in str(error) else " ",
            file=sys.stderr,
        )
        sys.exit(1)
