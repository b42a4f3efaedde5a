"""The first and last statements of a turn, and the journal that keeps boards in step."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from asyncpg import Connection

from jobyard_scheduler.rules.board import Board, JournalEntry
from jobyard_scheduler.rules.changes import Changes, ReceiptKey
from jobyard_scheduler.store import jobs, tasks
from jobyard_scheduler.store.inbox import InboxCursor
from jobyard_server.catalog.catalog import Stamp
from jobyard_server.database.epoch import EPOCH
from jobyard_server.database.statements import Statement, Statements, Writes, array_literal
from jobyard_server.gates import Start, rate_of

sql = Statements(__file__, epoch=EPOCH)

_MOST_ENTRIES_REPLAYED = 2_000

_decode_entry = msgspec.msgpack.Decoder(JournalEntry).decode


class Opening(NamedTuple):
    now: datetime
    stamp: Stamp
    mark: tuple[int, datetime] | None
    unsettled: list[int]
    new_ids: list[int]
    has_repeats: bool
    """Whether any of the keys has a receipt."""


async def open_turn(
    connection: Connection, app: str, inbox: InboxCursor, new_jobs: int, keys: list[ReceiptKey]
) -> Opening:
    row = await sql.open.row(
        connection,
        app=app,
        epoch=inbox.epoch,
        unseen_from=inbox.unseen_from,
        unseen=inbox.unseen,
        new_jobs=new_jobs,
        callers=[caller for caller, _ in keys],
        keys=[key for _, key in keys],
    )
    assert row
    inbox.have_looked(row)
    mark = (row["serial"], row["at"]) if row["serial"] else None
    stamp = Stamp(row["epoch"], row["version"] or 0)
    return Opening(row["now"], stamp, mark, row["unsettled"], row["new_ids"], row["has_repeats"])


async def current_board(
    connection: Connection, app: str, board: Board | None, opening: Opening, fair: bool
) -> Board:
    """The board brought up to date from the journal, or a new one from the tables where that cannot be."""
    if board and board.line.fair == fair and board.mark == opening.mark:
        return board
    latest = opening.mark[0] if opening.mark else 0
    since = max(board.mark[0] if board and board.mark else 0, latest - _MOST_ENTRIES_REPLAYED)
    rows = await sql.entries.rows(connection, app=app, since=since)
    entries = [_decode_entry(row["entry"]) for row in rows]
    # Old entries are deleted in no order, so some may be missing.
    is_whole = bool(rows) and len(rows) == latest - since + 1
    # The time tells this scheduler's last entry from one with the same serial after a restore.
    if board and board.line.fair == fair and is_whole and board.mark == (rows[0]["serial"], rows[0]["at"]):
        held = await jobs.by_ids(connection, app, board.replay(entries[1:]))
        changed = {task_id for entry in entries[1:] for task_id in entry.tasks}
        for task_id in changed:
            board.tasks.pop(task_id, None)
        states = await tasks.states(connection, app, changed) if changed else []
    else:
        board = Board(fair=fair)
        board.replay(JournalEntry(served=entry.served, offers=entry.offers) for entry in entries)
        async for bucket, head in jobs.bucket_heads(connection, app):
            board.line.land(bucket, head)
        for row in await sql.starts.rows(connection, app=app):
            board.starts.add(Start(*row))
        held, states = await jobs.leased(connection, app), await tasks.states(connection, app)
    for job in held:
        board.hold(job)
    board.tasks.update((state.task_id, state) for state in states)
    board.tasks_to_review.update(state.task_id for state in states)
    board.mark = opening.mark
    return board


class _Receipt(NamedTuple):
    caller: str
    key: str
    ids: str
    existing: str


def add_closing(writes: Writes, changes: Changes) -> None:
    """What a turn decided besides the jobs' own rows, which must have been taken."""
    turn, board = {"app": changes.catalog.app, "now": changes.now}, changes.board
    receipts = [
        _Receipt(*key, array_literal(each.ids), array_literal(each.existing))
        for key, each in changes.receipts.items()
    ]
    by_statement: dict[Statement, Sequence[object]] = {
        sql.add_attempts: changes.attempts,
        sql.add_failures: list(changes.failures.values()),
        sql.add_log_lines: changes.log_lines,
        sql.add_receipts: receipts,
        sql.add_totals: changes.figures.totals(),
    }
    for statement, rows in by_statement.items():
        if rows:
            writes.add(statement, rows, **turn)
    if averages := changes.figures.averages():
        writes.add(sql.add_averages, averages=averages, **turn)
    if changes.starts:
        starts = [
            (*key, jobs, changes.now + _how_long_to_keep(changes, key[0]))
            for key, jobs in changes.starts.items()
        ]
        writes.add(sql.add_starts, starts=starts, **turn)
    if changes.events:
        writes.add(sql.add_events, events=msgspec.json.encode(changes.events), **turn)
    if entry := changes.journal_entry():
        board.mark = (board.mark[0] + 1 if board.mark else 1, changes.now)
        writes.add(sql.add_entry, serial=board.mark[0], entry=msgspec.msgpack.encode(entry), **turn)


def _how_long_to_keep(changes: Changes, limit: str) -> timedelta:
    rate = rate_of(changes.catalog, limit)
    return (rate.period if rate else timedelta()) + timedelta(seconds=1)
