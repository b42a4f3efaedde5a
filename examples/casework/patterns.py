"""The three things that nearly every task does: enqueue what is due, copy what changed, delete what is old.

Each handles one bounded batch, and calls `ctx.more()` if the batch was full, so that the next run follows
at once. Each does the work first and records it afterwards, so a run that dies in between loses nothing:
the next one does that batch again.

Tables, columns and conditions are pasted into SQL. They come from code, never from users.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from casework.application import app
from casework.database import Row, read, write, write_each
from jobyard import Context, JobType

BATCH = 200


def more_if_full(ctx: Context, count: int) -> None:
    if count >= BATCH:
        ctx.more()


# What is due


@asynccontextmanager
async def due(
    ctx: Context, table: str, when: str, *, where: str = "TRUE", mark: str | None = None
) -> AsyncIterator[list[Row]]:
    """Gives rows whose time `when` has come, as `due`. After the block it sets `mark`, or clears the time."""
    rows = await read(
        f"SELECT rowid AS row_id, {when} AS due, * FROM {table}"
        f" WHERE {when} <= :now AND ({where}) ORDER BY due LIMIT {BATCH}"
    )
    yield rows
    # A row that was given another time meanwhile keeps it.
    unchanged = f"rowid = :row_id AND {when} = :due AND ({where})"
    await write_each(f"UPDATE {table} SET {mark or f'{when} = NULL'} WHERE {unchanged}", rows)
    more_if_full(ctx, len(rows))


async def enqueue_due(
    ctx: Context,
    job: JobType[..., Any],
    table: str,
    when: str,
    *,
    args: Sequence[str],
    where: str = "TRUE",
    mark: str | None = None,
) -> int:
    """One job for each row and due time, with the columns `args` as its arguments."""
    async with due(ctx, table, when, where=where, mark=mark) as rows:
        # The key makes a repeated batch give the same jobs, even those that have finished by then.
        return await app.enqueue_many(
            job.options(
                tenant=row["tenant"], idempotency_key=f"{job.name}:{row['row_id']}:{row['due']}"
            ).prepare(*(row[column] for column in args))
            for row in rows
        )


async def enqueue_recurring(
    ctx: Context,
    job: JobType[..., Any],
    table: str,
    when: str,
    *,
    args: Sequence[str],
    seconds: float,
    where: str = "TRUE",
) -> int:
    """Like `enqueue_due`, for rows that are due again after `seconds`."""
    async with due(ctx, table, when, where=where, mark=f"{when} = :now + {seconds}") as rows:
        # Unique, so that a row's jobs do not pile up while the servers are behind.
        return await app.enqueue_many(
            job.options(tenant=row["tenant"], unique=str(row["row_id"])).prepare(
                *(row[column] for column in args)
            )
            for row in rows
        )


# What changed


@asynccontextmanager
async def changed(ctx: Context, table: str, *, reader: str) -> AsyncIterator[list[Row]]:
    """Gives rows that are new or changed since the reader's bookmark, and moves that after the block.

    So a task that was switched off catches up by itself, and costs nothing meanwhile.
    """
    bookmark = "coalesce((SELECT revision FROM bookmarks WHERE reader = :reader), 0)"
    rows = await read(
        f"SELECT * FROM {table} WHERE revision > {bookmark} ORDER BY revision LIMIT {BATCH}", reader=reader
    )
    yield rows
    if rows:
        await write("REPLACE INTO bookmarks VALUES (:reader, :at)", reader=reader, at=rows[-1]["revision"])
    more_if_full(ctx, len(rows))


async def enqueue_changed(ctx: Context, job: JobType[..., Any], table: str) -> int:
    """One job for each changed row, with its id as the argument."""
    async with changed(ctx, table, reader=job.name) as rows:
        # The revision is in the key, because a job that is running may have read the row before this change.
        return await app.enqueue_many(
            job.options(tenant=row["tenant"], unique=f"{row['id']}:{row['revision']}").prepare(row["id"])
            for row in rows
        )


# What is old


async def delete_old(ctx: Context, table: str, when: str, *, keep: float = 0, where: str = "TRUE") -> int:
    """Deletes rows whose time `when` is more than `keep` seconds ago."""
    old = f"SELECT rowid FROM {table} WHERE {when} < :now - :keep AND ({where}) LIMIT {BATCH}"
    count = await write(f"DELETE FROM {table} WHERE rowid IN ({old})", keep=keep)
    more_if_full(ctx, count)
    return count


async def delete_files(ctx: Context, paths: Iterator[Path]) -> int:
    """`paths` is read on a worker thread, so it may look at the disk or the database as it goes."""

    def delete() -> int:
        batch = list(islice(paths, BATCH))
        for path in batch:
            path.unlink(missing_ok=True)
        return len(batch)

    count = await asyncio.to_thread(delete)
    more_if_full(ctx, count)
    return count
