"""Jobs from their rows, and back."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from asyncpg import Connection, Record
from msgspec import Raw, Struct, convert, structs

from jobyard_scheduler.jobs.job import Job, Payload, UniqueKey
from jobyard_scheduler.jobs.phases import Finished, Held, Lease, Leased, Lost, Phase, Ready, Running
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statement, Statements, Writes

_OWN = Job.__struct_fields__[: Job.__struct_fields__.index("phase")]
_OF_PHASE = (
    *("state", "reason", "due_at", "token", "server_id", "offer", "slots_taken", "before_lease"),
    *("claiming", "stop", "finished_at", "duplicate_of", "removed"),
)
_NOTHING = (None,) * 5
JOB_COLUMNS = ", ".join(f"j.{name}" for name in (*_OWN, *_OF_PHASE))

sql = Statements(__file__, job=JOB_COLUMNS)
for _name, _others in {
    "insert": {"uuid"},
    "update": {"id", "stored_state", "is_new_lease", "result", "args", "slots_taken"},
    **{name: {"id"} for name in ("start", "complete", "place")},
}.items():
    # Each writes the columns of its items, but for those that it uses in another way.
    _statement = getattr(sql, _name)
    _names = [each for each in _statement.columns if each not in _others]
    _assignments = ", ".join(f"{each} = u.{each}" for each in _names)
    setattr(sql, _name, _statement.filled(columns=", ".join(_names), assignments=_assignments))

# The changes that most jobs go through write only their own columns, at half the cost.
_NARROW_UPDATES: dict[str, list[tuple[Statement, tuple[str, ...]]]] = {
    "completed": [(sql.complete, ("sequence", "lane_role", "progress", "progress_message", "log_bytes"))],
    "running": [(sql.start, ("sequence", "lane_role", "attempt", "started_at", "server"))],
    "waiting": [(sql.place, ("lane_role",))],
}


def jobs_of(rows: Iterable[Record]) -> list[Job]:
    count = len(_OWN)
    return [Job(*row[:count], _phase_of(*row[count : count + len(_OF_PHASE)])) for row in rows]  # type: ignore[call-arg]


def _phase_of(*columns: Any) -> Phase:
    state, reason, due_at, token, server_id, offer, slots, earlier, claiming, stop, at, *ending = columns
    if token is None and state == "waiting":
        return Ready(due_at, reason) if due_at else Held(reason)
    earlier = earlier and convert(earlier, tuple[int, datetime | None, str | None])
    lease = Lease(token, server_id, offer, due_at, slots, earlier)
    if state == "waiting":
        return Lost(lease)
    if state == "running":
        return Leased(lease, stop) if claiming else Running(lease, stop)
    return Finished(state, reason, at, due_at, lease if token else None, *ending)


def _columns_of(phase: Phase) -> tuple[Any, ...]:
    lease = phase.lease
    held = (lease.token, lease.server_id, lease.offer, lease.slots, lease.earlier) if lease else _NOTHING
    if isinstance(phase, Finished):
        ending = None, None, phase.at, phase.duplicate_of, phase.removed
        return phase.state, phase.reason, phase.due_at, *held, *ending
    if isinstance(phase, Leased | Running):
        is_claiming = isinstance(phase, Leased) or None
        return "running", None, phase.lease.due_at, *held, is_claiming, phase.stop, None, None, None
    return "waiting", phase.reason, phase.due_at if isinstance(phase, Ready) else None, *held, *_NOTHING


async def by_ids(connection: Connection, app: str, ids: list[int]) -> list[Job]:
    return jobs_of(await sql.by_ids.rows(connection, app=app, ids=ids)) if ids else []


async def holders(
    connection: Connection, catalog: Catalog, keys: Collection[UniqueKey]
) -> dict[UniqueKey, int]:
    found: dict[UniqueKey, int] = {}
    if task_ids := [key for key in keys if isinstance(key, int)]:
        found.update((row[0], row[1]) for row in await sql.unfinished_runs.rows(connection, ids=task_ids))
    typed = [key for key in keys if not isinstance(key, int)]
    if named := [(name, *rest) for type, *rest in typed for name in (type, *catalog.other_names(type))]:
        columns = dict(zip(("type", "tenant", "unique_key"), zip(*named, strict=True), strict=True))
        for type, tenant, key, job_id in await sql.holders.rows(connection, app=catalog.app, **columns):
            found[catalog.current_name(type), tenant, key] = job_id
    return found


def add_writes(
    writes: Writes,
    app: str,
    jobs: Mapping[int, Job],
    stored: Mapping[int, Job | None],
    payloads: Mapping[int, Payload],
    results: Mapping[int, Raw],
    args: Mapping[int, bytes],
) -> None:
    """They give back the arguments of stored jobs that have got a new lease."""
    # Jobs that end come first, since others may take their unique keys.
    order = [
        (sql.complete, True),
        (sql.update, True),
        (sql.update, False),
        (sql.place, False),
        (sql.start, False),
    ]
    groups: dict[tuple[Statement, bool], list[Job]] = {key: [] for key in order}
    new: list[Job] = []
    for job in jobs.values():
        if before := stored[job.id]:
            statement = sql.update if job.id in args else _update_for(before, job)
            groups[statement, isinstance(job.phase, Finished)].append(job)
        else:
            new.append(job)
    for (statement, _), group in groups.items():
        if group:
            columns = _columns(group) | {"result": [results.get(job.id) for job in group]}
            if statement is sql.update:
                were = [stored[job.id] or job for job in group]
                columns["args"] = [args.get(job.id) for job in group]
                columns["stored_state"] = [job.state for job in were]
                columns["is_new_lease"] = [
                    _token(was) != _token(job) for was, job in zip(were, group, strict=True)
                ]
            writes.add(statement, **columns)
    if new:
        writes.add(sql.insert, app=app, **_columns(new), **_fields([payloads[job.id] for job in new]))


def _token(job: Job) -> int | None:
    return job.lease.token if job.lease else None


def _update_for(before: Job, after: Job) -> Statement:
    state = after.phase.state
    is_usual = before.phase.state == ("running" if state == "completed" else "waiting")
    if is_usual and (state == "completed" or not (before.phase.lease or isinstance(after.phase, Lost))):
        for statement, names in _NARROW_UPDATES.get(state, ()):
            if (
                structs.replace(before, phase=after.phase, **{name: getattr(after, name) for name in names})
                == after
            ):
                return statement
    return sql.update


def _columns(jobs: list[Job]) -> dict[str, Any]:
    columns = _fields(jobs)
    return columns | dict(zip(_OF_PHASE, zip(*map(_columns_of, columns["phase"]), strict=True), strict=True))


def _fields(values: Sequence[Struct]) -> dict[str, Any]:
    """Where most fields are needed, this takes half the time of reading each by its name."""
    return dict(
        zip(values[0].__struct_fields__, zip(*map(structs.astuple, values), strict=True), strict=True)
    )
