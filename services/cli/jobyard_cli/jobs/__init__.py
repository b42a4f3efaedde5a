"""`jobyard jobs`."""

import click

from jobyard_cli import job_types
from jobyard_cli.jobs import actions, editing, flows, reading


@click.group(commands=[*reading.COMMANDS, *actions.COMMANDS, editing.edit, *flows.COMMANDS])
def jobs() -> None:
    """Find jobs, see why they wait, and act on one or on all that match."""


jobs.add_command(job_types.types.commands["pause"], "pause-type")
jobs.add_command(job_types.types.commands["resume"], "resume-type")
