"""An idempotency key holds only for the types and tenants of the jobs that it was sent with."""

import hashlib
from collections.abc import Sequence

from asyncpg import Connection

from jobyard.messages.jobs import NewJob


def scoped_key(key: str, jobs: Sequence[NewJob]) -> str:
    """The key under which the receipt is stored. For one job, `jobyard.scoped_key` in SQL gives the same."""
    scopes = "".join([f"{job.type} {len(job.tenant or '')} {job.tenant or ''}" for job in jobs])
    return hashlib.sha256((scopes + key).encode()).hexdigest()[:32]


async def were_made_for(connection: Connection, ids: list[int], jobs: Sequence[NewJob]) -> list[bool]:
    """For a receipt that version 0.1.0 stored under the bare key: whether each of its ids fits that job."""
    rows = await connection.fetch(
        "SELECT jobyard.was_made_for(id, app, type, tenant)"
        " FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]) sent (id, app, type, tenant)",
        ids,
        *zip(*((job.app, job.type, job.tenant) for job in jobs), strict=True),
    )
    return [bool(row[0]) for row in rows]
