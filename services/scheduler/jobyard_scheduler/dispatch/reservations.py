"""Jobs that servers hold ahead of their slots.

Reserving a job leaves its row as it is. One row for each server lists them all, so a quick job's own row is
written only once, when it has ended.
"""

from datetime import datetime

from asyncpg import Connection
from msgspec.structs import replace

from jobyard_scheduler.engine.state import AppState
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Reserved
from jobyard_server.database.statements import Statements, Writes
from jobyard_server.reservations import decode_reservations, encode_reservations

sql = Statements(__file__)


def may_reserve(turn: Turn, job: Job) -> bool:
    """Only a job that may run again at no cost, and whose start nothing counts or waits for."""
    if job.queue or job.task_id or job.unique_key or job.deadline or job.losses or job.was_lost_ahead:
        return False
    if job.flow:
        return False
    gates = turn.state.gates
    is_limited = gates.exist and any(
        gates.back_off_at(gate.key) if gate.key.kind == "back_off" else gate.most
        for gate in gates.of(*job.at_gates)
    )
    return job.slots == 1 and job.on_lost == "retry" and not is_limited


async def load_reserved(connection: Connection, state: AppState) -> list[Job]:
    jobs, app = [], state.catalog.app
    for server_id, at, server, packed in await sql.of_app.rows(connection, app=app):
        state.reservation_rows[server_id] = at
        leases = {job_id: (token, offer) for job_id, token, offer in decode_reservations(packed)}
        for job in await rows.by_ids(connection, app, list(leases)):
            jobs.append(replace(job, phase=Reserved.of(job.phase, *leases[job.id], server_id, server)))
    return jobs


def add_writes(writes: Writes, turn: Turn) -> None:
    """A new row takes the old one's place, since updating it would get slower under an old snapshot."""
    state, outdated, new = turn.state, list[tuple[str, datetime]](), []
    for server_id in turn.reserving_servers:
        if at := state.reservation_rows.pop(server_id, None):
            outdated.append((server_id, at))
        held = state.by_server.get(server_id, {}).values()
        if reserved := [(job.id, job.phase) for job in held if type(job.phase) is Reserved]:
            state.reservation_rows[server_id] = turn.now
            leases = [(job_id, phase.lease.token, phase.lease.offer) for job_id, phase in reserved]
            new.append((server_id, reserved[0][1].server, encode_reservations(leases)))
    writes.add_any(sql.delete, outdated, app=turn.app)
    writes.add_any(sql.add, new, app=turn.app, now=turn.now)
    if stored := [
        each for each in turn.newly_reserved if each not in turn.payloads and each not in turn.args
    ]:
        writes.add(sql.args, ids=stored)
