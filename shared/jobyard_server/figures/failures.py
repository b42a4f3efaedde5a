"""Sorts the failures that turns have noted into error groups, and counts them."""

import hashlib
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from asyncpg import Connection, Record

from jobyard_server.database.statements import Statements
from jobyard_server.figures.causes import cause_of
from jobyard_server.figures.counts import adding

sql = Statements(__file__)

_ADD_COUNTS = adding(sql.counts)
_AT_A_TIME = 1_000


class _Failure(NamedTuple):
    job_id: int
    sequence: int
    at: datetime
    app: str
    type: str
    tenant: str | None
    system: bool
    release: str | None
    has_ended: bool
    group_id: str
    exception: str
    place: str | None


async def count_failures(connection: Connection) -> bool:
    """Returns whether it may have left more."""
    failures = [_in_its_group(row) for row in await sql.take.rows(connection, most=_AT_A_TIME)]
    if failures:
        for statement in (sql.add_to_groups, sql.note_latest, _ADD_COUNTS):
            await statement.over(connection, failures)
    return len(failures) == _AT_A_TIME


def _in_its_group(row: Record) -> _Failure:
    cause = cause_of(row["reason"], row["error"], row["traceback"])
    group_id = _id_of(row["app"], row["type"], row["system"], cause.exception, cause.code)
    noted = {name: row[name] for name in _Failure._fields[:-3]}
    return _Failure(**noted, group_id=group_id, exception=cause.exception, place=cause.place)


@lru_cache(maxsize=1_000)
def _id_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
