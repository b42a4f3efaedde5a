"""Receipts that version 0.1.0 stored, under keys that hold for every type and tenant."""

from collections.abc import Sequence

from asyncpg import Connection

from jobyard.messages.jobs import NewJob


async def were_made_for(connection: Connection, ids: list[int], jobs: Sequence[NewJob]) -> list[bool]:
    """For a receipt that version 0.1.0 stored under the bare key: whether each of its ids fits that job."""
    rows = await connection.fetch(
        "SELECT jobyard.was_made_for(id, app, type, tenant)"
        " FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]) sent (id, app, type, tenant)",
        ids,
        *zip(*((job.app, job.type, job.tenant) for job in jobs), strict=True),
    )
    return [bool(row[0]) for row in rows]
