"""The SQLite database, which the generator, the executors and their child processes share.

`read` and `write` each finish their transaction within one call on a worker thread. So a wait for the lock
never blocks the event loop, and nothing holds the lock across an `await` or an enqueue.

Times are seconds since 1970, and every statement can use `:now`.
"""

import asyncio
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from casework.folders import data_folder, temporary_path
from jobyard import Skip

Row = dict[str, Any]

DAY = 86_400

# A new row, or a change to one of these columns, gets the next revision. SQLite has one writer at a time,
# so revisions commit in order and a reader that remembers the last one misses nothing.
_REVISED = {
    "cases": "title, body, state, priority",
    "documents": "name",
    "forms": "fields",
    "instances": "state, step",
}
_REVISE = """
    CREATE TRIGGER {table}_{name} AFTER {event} ON {table} BEGIN
        UPDATE revisions SET latest = latest + 1;
        UPDATE {table} SET revision = (SELECT latest FROM revisions) WHERE id = new.id;
    END
"""


async def read(query: str, **values: object) -> list[Row]:
    return await asyncio.to_thread(read_sync, query, **values)


def read_sync(query: str, **values: object) -> list[Row]:
    with closing(_connect()) as db:
        return [dict(row) for row in db.execute(query, {"now": time.time(), **values})]


async def read_or_skip(query: str, **values: object) -> Row:
    """The row that a job is about. Much can happen between an enqueue and the job's start."""
    rows = await read(query, **values)
    if not rows:
        raise Skip("its record is closed or deleted")
    return rows[0]


async def write(*statements: str, **values: object) -> int:
    """Runs the statements in one transaction. Returns how many rows the last one changed."""
    return await asyncio.to_thread(write_sync, *statements, **values)


def write_sync(*statements: str, **values: object) -> int:
    with transaction() as db:
        values = {"now": time.time(), **values}
        counts = [db.execute(statement, values).rowcount for statement in statements]
    return counts[-1]


async def write_each(statement: str, rows: list[Row]) -> None:
    """Runs the statement for each row, in one transaction."""

    def run() -> None:
        with transaction() as db:
            db.executemany(statement, [{"now": time.time(), **row} for row in rows])

    # Most polls find nothing, and need not wait for the lock.
    if rows:
        await asyncio.to_thread(run)


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(_connect()) as db, db:
        # A transaction that reads first fails at once, without waiting, if it then cannot get the lock.
        db.execute("BEGIN IMMEDIATE")
        yield db


def _connect() -> sqlite3.Connection:
    path = data_folder() / "casework.db"
    if not path.exists():
        _create(path)
    db = sqlite3.connect(path, timeout=30, isolation_level=None)
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA foreign_keys = ON")
    return db


def _create(path: Path) -> None:
    """Builds the database aside and links it into place, since several processes may start at once."""
    draft = temporary_path()
    with closing(sqlite3.connect(draft, isolation_level=None)) as db:
        db.executescript("BEGIN;" + Path(__file__).with_name("schema.sql").read_text("utf-8"))
        for table, columns in _REVISED.items():
            db.execute(f"CREATE INDEX {table}_by_revision ON {table} (revision)")
            db.execute(_REVISE.format(table=table, name="added", event="INSERT"))
            db.execute(_REVISE.format(table=table, name="changed", event=f"UPDATE OF {columns}"))
        db.execute("COMMIT")
        db.execute("PRAGMA journal_mode = WAL")
    with suppress(FileExistsError):
        path.hardlink_to(draft)
    draft.unlink()
