"""Deletes the finished jobs of a tenant that has left, whatever their retention."""

from nats.aio.msg import Msg

from jobyard.messages.codec import decode
from jobyard.messages.tenants import DeletedJobs, DeleteJobs
from jobyard_scheduler.maintenance.retention import delete_unless_needed, not_kept
from jobyard_server.database.pool import Database, Lock, also_lock
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_BATCH = 1_000


async def delete_jobs(database: Database, app: str, message: Msg) -> DeletedJobs:
    request = decode(message.data, DeleteJobs)
    async with database.locked(Lock.RETENTION, app) as connection:
        rows = await sql.finished.rows(
            connection, tenant=request.tenant, after=request.after or 0, most=_BATCH
        )
        own = await not_kept(connection, app, [row for row in rows if row["app"] == app])
        await also_lock(connection, Lock.APP, app)
        for statement in (sql.forget_met, sql.disown):
            await statement.rows(connection, ids=[row["id"] for row in own])
        deleted = await delete_unless_needed(connection, sorted(own, key=lambda row: row["finished_at"]))
    return DeletedJobs(len(deleted), rows[-1]["id"] if len(rows) == _BATCH else None)
