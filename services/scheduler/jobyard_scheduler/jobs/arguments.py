"""Replaces a job's arguments, which no other change touches."""

from msgspec import Raw, json
from msgspec.structs import replace

from jobyard import limits
from jobyard.errors import Conflict
from jobyard.messages.commands import Act, args_checksum
from jobyard.values import storable
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.job import Job

_MOST_NAMED = 50


async def correct(turn: Turn, job: Job, command: Act) -> list[str]:
    """Returns the names of the arguments that changed. Their values go into no record."""
    assert command.args
    if payload := turn.payloads.get(job.id):
        old = bytes(payload.args)
    else:
        old = turn.args.get(job.id) or await rows.sql.args.value(await turn.connection(), id=job.id)
    if command.if_args not in (None, args_checksum(old)):
        raise Conflict(f"the arguments of job {job.id} have meanwhile been changed, so nothing was done")
    store(turn, job, command.args)
    before, after = _by_name(old), _by_name(bytes(command.args))
    return [name for name in before | after if before.get(name) != after.get(name)][:_MOST_NAMED]


def store(turn: Turn, job: Job, args: Raw) -> None:
    turn.args[job.id] = bytes(args)
    if payload := turn.payloads.get(job.id):
        turn.payloads[job.id] = replace(payload, args=args)


def _by_name(args: bytes) -> dict[str, bytes]:
    """Each argument's JSON without white space, under a name that the audit log can hold."""
    values = json.decode(args, type=dict[str, Raw])
    return {
        storable(name, limits.TEXT_CHARS): json.format(value, indent=-1) for name, value in values.items()
    }
