"""Writes all that a turn has decided in one statement, which fails if the app has another owner by then."""

from collections.abc import Awaitable
from datetime import timedelta

import asyncpg
import msgspec

from jobyard_scheduler.dependencies import following
from jobyard_scheduler.dispatch import reservations
from jobyard_scheduler.engine import unsettled
from jobyard_scheduler.engine.turn import Committing, Superseded, Turn
from jobyard_scheduler.flows import rows as flows
from jobyard_scheduler.jobs import counts, inbox, rows
from jobyard_scheduler.jobs.phases import Finished
from jobyard_scheduler.lanes import settling
from jobyard_scheduler.limits import quota
from jobyard_scheduler.mail import posting
from jobyard_scheduler.tasks import runs
from jobyard_server import audit, back_offs, receipts
from jobyard_server.database.pool import Lock, lock_key
from jobyard_server.database.statements import Statements, Writes
from jobyard_server.limits.kinds import rate_of
from jobyard_server.schema.version import MIGRATIONS

sql = Statements(__file__, lock=f"{Lock.APP:d}", schema_version=str(len(MIGRATIONS)))

_FENCED = "JY001"


async def seal(turn: Turn, done: Awaitable[bool]) -> tuple[Writes, Committing]:
    """Waits for the turn before to commit. From then on, the next one may be decided."""
    writes = _writes_of(turn)
    await turn.connection()
    turn.earlier = None
    turn.work.leave_out(turn.deferred)
    return writes, Committing(turn.jobs, turn.became_ready, turn.receipts, done)


def _writes_of(turn: Turn) -> Writes:
    writes, of_turn = Writes(), {"app": turn.app, "now": turn.now}
    writes.add(
        sql.fence,
        app=turn.app,
        key=lock_key(turn.app),
        epoch=turn.state.epoch,
        server_epoch=turn.catalog.stamp.epoch,
        version=turn.catalog.version,
        finished=[job.id for job in turn.stored.values() if job and isinstance(job.phase, Finished)],
    )
    rows.add_writes(writes, turn.app, turn.jobs, turn.stored, turn.payloads, turn.results, turn.args)
    for feature in (reservations, following, flows, unsettled, settling, runs, posting, quota, counts):
        feature.add_writes(writes, turn)
    receipts.add_accepted(writes, turn.app, turn.receipts)
    writes.add_any(sql.add_log_lines, turn.log_lines)
    writes.add_any(sql.add_totals, turn.figures.totals(), **of_turn)
    writes.add_any(sql.add_failures, list(turn.figures.failures.values()), **of_turn)
    attempts = [
        (job.id, job.sequence, job.attempt, job.server, job.started_at, end.outcome, end.error, end.traceback)
        for job, end in turn.attempts
    ]
    writes.add_any(sql.add_attempts, attempts, **of_turn)
    if averages := turn.figures.averages():
        writes.add(sql.add_averages, averages=averages, **of_turn)
    starts = [
        (limit, tenant, key, at, jobs, at + _kept_for(turn, limit, tenant))
        for (limit, tenant, key, at), jobs in turn.starts.items()
        if jobs
    ]
    writes.add_any(sql.add_starts, starts, app=turn.app)
    back_offs.add_writes(writes, turn.app, turn.state.gates, turn.back_offs)
    if turn.admitted:
        writes.add(inbox.sql.delete, ids=turn.admitted)
    if turn.audit:
        writes.add(audit.sql.add, records=turn.audit)
    if turn.events:
        writes.add(sql.add_events, events=msgspec.json.encode(turn.events), **of_turn)
    return writes


async def commit(connection: asyncpg.Connection, turn: Turn, writes: Writes) -> None:
    try:
        if len(writes) > 1:
            turn.args.update(await writes.run(connection))  # type: ignore[arg-type]
    except asyncpg.PostgresError as error:
        if error.sqlstate == _FENCED:
            raise Superseded from None
        raise


def _kept_for(turn: Turn, limit: str, tenant: str) -> timedelta:
    rate = rate_of(turn.catalog, limit, tenant)
    return (rate.period if rate else timedelta()) + timedelta(seconds=1)
