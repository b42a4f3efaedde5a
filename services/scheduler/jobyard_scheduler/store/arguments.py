"""Replaces a job's arguments, which no other change touches."""

from asyncpg import Connection
from msgspec import Raw, json

from jobyard import limits
from jobyard.errors import Conflict
from jobyard.messages.commands import Act, args_checksum
from jobyard.values import storable
from jobyard_scheduler.rules.job import Job
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_MOST_NAMED = 50


async def replace(connection: Connection, job: Job, command: Act) -> list[str]:
    """Returns the names of the arguments that changed. Their values go into no record."""
    assert command.args
    old, new = await sql.read.value(connection, id=job.id), bytes(command.args)
    if command.if_args not in (None, args_checksum(old)):
        raise Conflict(f"the arguments of job {job.id} have meanwhile been changed, so nothing was done")
    await sql.write.rows(connection, id=job.id, args=new, args_bytes=len(new))
    job.args_bytes = len(new)
    before, after = _by_name(old), _by_name(new)
    return [name for name in before | after if before.get(name) != after.get(name)][:_MOST_NAMED]


def _by_name(args: bytes) -> dict[str, bytes]:
    """Without white space, and with names that the audit log can hold."""
    values = json.decode(args, type=dict[str, Raw])
    return {
        storable(name, limits.TEXT_CHARS): json.format(value, indent=-1) for name, value in values.items()
    }
