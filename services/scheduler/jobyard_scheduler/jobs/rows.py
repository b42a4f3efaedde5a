"""Jobs from their rows, and back."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

from asyncpg import Connection, Record
from msgspec import Raw, Struct, convert, structs

from jobyard_scheduler.flows.flow import Flow
from jobyard_scheduler.jobs.job import Job, Payload, UniqueKey
from jobyard_scheduler.jobs.phases import Finished, Held, Lease, Leased, Lost, Phase, Ready, Reserved, Running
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


def _all_but(narrow: Statement) -> Callable[[Job], object]:
    return attrgetter(*(name for name in sql.update.columns if name in _OWN and name not in narrow.columns))


# The changes that most jobs go through write only their own columns, at half the cost. By the state that each
# leads to, with a getter of the other columns that can change.
_NARROW = {"completed": sql.complete, "running": sql.start, "waiting": sql.place}
_OTHER_COLUMNS = {state: _all_but(statement) for state, statement in _NARROW.items()}


def jobs_of(rows: Iterable[Record]) -> list[Job]:
    count = len(_OWN)
    jobs = [Job(*row[:count], _phase_of(*row[count : count + len(_OF_PHASE)])) for row in rows]  # type: ignore[call-arg]
    for job in jobs:
        if job.flow is not None:
            structs.force_setattr(job, "flow", convert(job.flow, Flow))
    return jobs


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
    phase = _as_stored(phase)
    lease = phase.lease
    held = (lease.token, lease.server_id, lease.offer, lease.slots, lease.earlier) if lease else _NOTHING
    if type(phase) is Finished:
        ending = None, None, phase.at, phase.duplicate_of, phase.removed
        return phase.state, phase.reason, phase.due_at, *held, *ending
    if type(phase) is Running or type(phase) is Leased:
        is_claiming = type(phase) is Leased or None
        return "running", None, phase.lease.due_at, *held, is_claiming, phase.stop, None, None, None
    return "waiting", phase.reason, phase.due_at if type(phase) is Ready else None, *held, *_NOTHING


async def by_ids(connection: Connection, app: str, ids: list[int]) -> list[Job]:
    return jobs_of(await sql.by_ids.rows(connection, app=app, ids=ids)) if ids else []


async def holders(
    connection: Connection, catalog: Catalog, keys: Collection[UniqueKey]
) -> list[tuple[UniqueKey, int]]:
    found: list[tuple[UniqueKey, int]] = []
    if task_ids := [key for key in keys if isinstance(key, int)]:
        found += ((row[0], row[1]) for row in await sql.unfinished_runs.rows(connection, ids=task_ids))
    named = [
        (key, name, tenant)
        for type, tenant, key in (each for each in keys if not isinstance(each, int))
        for name in (type, *catalog.other_names(type))
    ]
    if named:
        for key, type, tenant, job_id in await sql.holders.over(connection, named, app=catalog.app):
            found.append(((catalog.current_name(type), tenant, key), job_id))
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
    """The statements return the arguments of the stored jobs that have got a new lease."""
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
            if statement:
                groups[statement, type(job.phase) is Finished].append(job)
        else:
            new.append(job)
    for (statement, _), group in groups.items():
        if group:
            columns = _phase_columns(group) | {"result": [results.get(job.id) for job in group]}
            if statement is sql.update:
                columns |= _fields(group)
                were = [stored[job.id] or job for job in group]
                columns["args"] = [args.get(job.id) for job in group]
                columns["stored_state"] = [job.state for job in were]
                columns["is_new_lease"] = [
                    _token(was) != _token(job) for was, job in zip(were, group, strict=True)
                ]
            writes.add(statement, group, **columns)
    if new:
        columns = _fields(new) | _phase_columns(new) | _fields([payloads[job.id] for job in new])
        writes.add(sql.insert, app=app, **columns)


def _token(job: Job) -> int | None:
    return job.lease.token if job.lease else None


def _update_for(before: Job, after: Job) -> Statement | None:
    """None if its row stays as it is."""
    was, now = before.phase, after.phase
    state = now.state
    if before.flow and after.flow and was.lease:
        # While a flow has a lease, the table `calls` says how far it has come.
        flow = structs.replace(before.flow, calls=after.flow.calls, size=after.flow.size)
        return None if structs.replace(before, flow=flow) == after else sql.update
    is_usual = type(was) in (Held, Ready, Reserved) and type(now) is not Lost
    if not (is_usual or (state == "completed" and was.state == "running")):
        return sql.update
    others = _OTHER_COLUMNS.get(state)
    if not others or others(before) != others(after):
        return sql.update
    if type(was) is Reserved or type(now) is Reserved:
        return None if state == "waiting" and _as_stored(was) == _as_stored(now) else _NARROW[state]
    return _NARROW[state]


def _as_stored(phase: Phase) -> Phase:
    return phase.ready if type(phase) is Reserved else phase


def by_column(names: Sequence[str], items: Iterable[Sequence[object]]) -> dict[str, Any]:
    return dict(zip(names, zip(*items, strict=True), strict=True))


def _phase_columns(jobs: list[Job]) -> dict[str, Any]:
    return by_column(_OF_PHASE, [_columns_of(job.phase) for job in jobs])


def _fields(values: Sequence[Struct]) -> dict[str, Any]:
    """Where most fields are needed, this takes half the time of reading each by its name."""
    return by_column(values[0].__struct_fields__, map(structs.astuple, values))
