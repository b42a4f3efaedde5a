"""The first and last statements of a turn, and the journal that keeps boards in step."""

from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from asyncpg import Connection

from jobyard.service.audit import audit
from jobyard.service.gates import Start, rate_of
from jobyard.service.statements import Statements
from jobyard_scheduler.rules.board import Board, JournalEntry
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.store import jobs, mail, tasks
from jobyard_scheduler.store.inbox import InboxCursor

sql = Statements(__file__)

_MOST_ENTRIES_REPLAYED = 2_000
# Each value weighs a fifth less than the next, so earlier ones vanish in the rounding.
_VALUES_THAT_COUNT = 200

_decode_entry = msgspec.msgpack.Decoder(JournalEntry).decode


class Opening(NamedTuple):
    now: datetime
    version: int
    mark: tuple[int, datetime] | None
    unsettled: list[int]


async def open_turn(connection: Connection, app: str, inbox: InboxCursor) -> Opening:
    row = await sql.open.row(connection, app=app, unseen_from=inbox.unseen_from, unseen=inbox.unseen)
    assert row
    inbox.have_looked(row)
    mark = (row["serial"], row["at"]) if row["serial"] else None
    return Opening(row["now"], row["version"] or 0, mark, row["unsettled"])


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
    # The time tells this scheduler's last entry from one with the same serial after a restore.
    if board and board.line.fair == fair and rows and board.mark == (rows[0]["serial"], rows[0]["at"]):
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


class Closing:
    """All that a turn decided besides the jobs' own rows. It is encoded while those are being written."""

    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        entry = changes.journal_entry()
        self._entry = msgspec.msgpack.encode(entry) if entry else None
        self._events = msgspec.json.encode(changes.events) if changes.events else None

    async def write(self, connection: Connection) -> None:
        changes = self._changes
        app, now, board = changes.catalog.app, changes.now, changes.board
        if changes.attempts:
            await sql.add_attempts.over(connection, changes.attempts, now=now)
        if changes.log_lines:
            await sql.add_log_lines.over(connection, changes.log_lines)
        if changes.receipts:
            receipts = [(app, now, *key, each.ids, each.existing) for key, each in changes.receipts.items()]
            await connection.executemany(sql.add_receipt.sql, receipts)
        if changes.starts:
            starts = [
                (*key, jobs, now + _how_long_to_keep(changes, key[0])) for key, jobs in changes.starts.items()
            ]
            await sql.add_starts.rows(connection, app=app, now=now, starts=starts)
        await tasks.write(connection, changes)
        await audit(connection, changes.audit)
        if changes.letters:
            await mail.post(connection, changes)
        if changes.totals:
            totals = [(*key, tally) for key, tally in changes.totals.items()]
            averages = [
                (name, _step(changes.queue_seconds[name]), _step(changes.run_seconds[name]))
                for name in {*changes.queue_seconds, *changes.run_seconds}
            ]
            await sql.add_figures.rows(connection, app=app, now=now, totals=totals, averages=averages)
        if self._entry:
            board.mark = (board.mark[0] + 1 if board.mark else 1, now)
            await sql.close.rows(
                connection, app=app, serial=board.mark[0], now=now, entry=self._entry, events=self._events
            )


def _how_long_to_keep(changes: Changes, limit: str) -> timedelta:
    rate = rate_of(changes.catalog, limit)
    return (rate.period if rate else timedelta()) + timedelta(seconds=1)


def _step(values: list[float]) -> tuple[float, float, float] | None:
    """The average after these values: if there was none, and else as `old * factor + addend`."""
    if not values:
        return None
    recent = values[-_VALUES_THAT_COUNT:]
    factor, addend = 0.8 ** len(recent), 0.0
    for value in recent:
        addend = (addend * 4 + value) / 5
    return recent[0] * factor + addend, factor, addend
