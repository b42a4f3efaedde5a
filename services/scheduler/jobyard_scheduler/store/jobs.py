"""Reads and writes jobs' rows."""

from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from asyncpg import Connection, Record
from msgspec import Struct, structs

from jobyard_scheduler.rules.admission import TwinKey
from jobyard_scheduler.rules.changes import Changes, Unwritten
from jobyard_scheduler.rules.job import Bucket, Group, Job, Position
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statement, Statements, Writes

_ROWS_A_STATEMENT = 10_000
_READ_AS = {"result": "NULL", "stored_state": "j.state", "handed_over": "false", "more": "false"}
JOB_COLUMNS = ", ".join(_READ_AS.get(name, f"j.{name}") for name in Job.__struct_fields__)
sql = Statements(__file__, job=JOB_COLUMNS)


def _jobs(rows: Iterable[Record]) -> list[Job]:
    return [Job(*row) for row in rows]


async def by_ids(connection: Connection, app: str, ids: Collection[int]) -> list[Job]:
    return _jobs(await sql.by_ids.rows(connection, app=app, ids=list(ids))) if ids else []


async def leased(connection: Connection, app: str) -> list[Job]:
    return _jobs(await sql.leased.rows(connection, app=app))


async def overdue(connection: Connection, app: str, now: datetime, most: int) -> list[Job]:
    return _jobs(await sql.overdue.rows(connection, app=app, now=now, most=most))


async def bucket_heads(connection: Connection, app: str) -> AsyncIterator[tuple[Bucket, Position]]:
    """A page at a time, so that no number of tenants makes a statement time out."""
    bucket = Bucket(Group("", "", 0, 0, False), "")
    while rows := await sql.bucket_heads.rows(
        connection, app=app, most=_ROWS_A_STATEMENT, tenant=bucket.tenant, **bucket.group._asdict()
    ):
        for row in rows:
            group = Group(*row[:5])
            bucket = Bucket(bucket.group if group == bucket.group else group, row[5])
            yield bucket, (row[6], row[7])


async def fronts(
    connection: Connection, app: str, heads: dict[Bucket, Position], now: datetime, most: int
) -> dict[Bucket, list[Job]]:
    """The first jobs of each bucket: up to `most`, and none past the first that is not due."""
    names = (*Group._fields, "tenant", "due_at", "id")
    columns = zip(*((*bucket.group, bucket.tenant, *head) for bucket, head in heads.items()), strict=True)
    rows = await sql.fronts.rows(
        connection, app=app, now=now, most=most, **dict(zip(names, columns, strict=True))
    )
    jobs = _jobs(rows)
    if len(heads) == 1:
        return dict.fromkeys(heads, jobs)
    found: dict[Bucket, list[Job]] = {bucket: [] for bucket in heads}
    for job in jobs:
        found[job.bucket].append(job)
    return found


async def new_ids(connection: Connection, count: int) -> list[int]:
    return list(await sql.new_ids.value(connection, count=count)) if count else []


async def twins(connection: Connection, catalog: Catalog, keys: Collection[TwinKey]) -> dict[TwinKey, int]:
    if not keys:
        return {}
    named = [(name, *rest) for type, *rest in keys for name in (type, *catalog.other_names(type))]
    types, tenants, unique_keys = zip(*named, strict=True)
    rows = await sql.twins.rows(
        connection, app=catalog.app, types=types, tenants=tenants, unique_keys=unique_keys
    )
    return {
        (catalog.current_name(type), tenant, unique_key): job_id for type, tenant, unique_key, job_id in rows
    }


async def unfinished_runs(connection: Connection, task_ids: Collection[int]) -> dict[int, int]:
    return {row[0]: row[1] for row in await sql.unfinished_runs.rows(connection, ids=list(task_ids))}


async def starters(connection: Connection, app: str, parents: Collection[int]) -> dict[int, str | None]:
    return {row[0]: row[1] for row in await sql.starters.rows(connection, app=app, ids=list(parents))}


def add_writes(writes: Writes, unwritten: Unwritten, changes: Changes) -> dict[int, bytes]:
    """Returns the arguments of new jobs that are handed to a server. `writes` will return the others'."""
    # Those that end jobs return rows, so they run before the insert, whose unique keys they may free.
    by_statement: dict[Statement, list[Job]] = {
        each: [] for each in (sql.complete, sql.update, sql.place, sql.start)
    }
    new: list[Job] = []
    for job in unwritten.jobs:
        if not job.stored_state:
            new.append(job)
        else:
            by_statement[sql.place if job.id in unwritten.only_placed else _statement_for(job)].append(job)
    for statement, group in by_statement.items():
        if group:
            writes.add(statement, group, now=changes.now)
    args = {job.id: bytes(changes.payloads[job.id].args) for job in new if job.handed_over}
    if new:
        payloads = [changes.payloads.pop(job.id) for job in new]
        writes.add(sql.insert, app=changes.catalog.app, **_columns(new), **_columns(payloads))
    if unwritten.dependencies:
        writes.add(sql.add_dependencies, unwritten.dependencies)
    for job in unwritten.jobs:
        job.stored_state, job.handed_over = job.state, False
    return args


def _columns(rows: Sequence[Struct]) -> dict[str, Any]:
    """Where most fields are needed, this takes half the time of reading each by its name."""
    columns = zip(*map(structs.astuple, rows), strict=True)
    return dict(zip(rows[0].__struct_fields__, columns, strict=True))


def _statement_for(job: Job) -> Statement:
    """The two changes that every job goes through write only their own columns, at half the cost."""
    if job.stored_state == "running" and job.state == "completed":
        return sql.complete
    if job.stored_state == "waiting" and job.state == "running":
        return sql.start
    return sql.update
