"""A migration: copies into the event log the events that version 0.1.0 kept only in the stream.

Each keeps its sequence number as its position, so subscribers' places and HTTP streams' ids stay true.
"""

import asyncio
import logging
import re
from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Raw, Struct
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy
from nats.js.errors import NotFoundError

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.cancels import heeding_cancels
from jobyard.errors import Invalid, Unavailable
from jobyard.messages.codec import convert, decode
from jobyard.messages.events import STREAM
from jobyard.messages.jobs import TRACEPARENT
from jobyard.messages.outbox import PendingEvent
from jobyard_server.database.pool import Database, Lock
from jobyard_server.database.statements import Statements
from jobyard_server.event_log import Batch, LogEnd, Row, add_rows, log_end, packed
from jobyard_server.runtime.loops import log_fault

log = logging.getLogger(__name__)
sql = Statements(__file__)

_AT_ONCE = 2_000
_SUBJECT = re.compile(r"jobyard\.events\.([\w-]+)\.(\w+)\.([\w-]+)\.(\w+)")


class _OldEvent(Struct):
    id: str
    subject: str
    time: str
    data: Raw
    traceparent: str | None = None


async def copy_old_stream(database: Database, bus: Bus) -> None:
    complaint = None
    while True:
        try:
            with heeding_cancels():
                if not await _take_a_step(database, bus):
                    return
                continue
        except Unavailable:
            pass
        except LINK_ERRORS as error:
            if complaint != (complaint := repr(error)):
                log.warning(
                    "subscribers wait, because the stream's events cannot be copied yet: %s", complaint
                )
        except Exception as error:
            log_fault("copying the stream's events", error)
        await asyncio.sleep(0.5)


async def _take_a_step(database: Database, bus: Bus) -> bool:
    """Returns whether there was anything to do. Of schedulers that take the same step, one stores it."""
    async with database.connection() as connection:
        end = await log_end(connection) if await sql.has_begun.value(connection) else None
    if end and end.old_stream_copied == end.old_stream_end:
        return False
    jetstream = (await bus.client()).jetstream(timeout=2)
    dropped, last, _ = await _bounds(jetstream)
    if not end:
        async with database.locked(Lock.EVENT_LOG, "") as connection:
            await sql.begin.rows(connection, dropped=dropped, last=last)
        return True
    wanted = range(end.old_stream_copied + 1, end.old_stream_end + 1)
    messages = await _read(jetstream, wanted) if last >= wanted.start else []
    # Asked again, because a full stream drops its oldest events while they are read.
    dropped, last, deleted = await _bounds(jetstream)
    # A stream that has been made anew is shorter, or has this version's events under the old numbers.
    old = [each for each in messages if b'Z","position":"' not in each.data]
    if not old and (messages or last < end.old_stream_end):
        dropped = end.old_stream_end
    elif not old and end.old_stream_end - max(dropped, end.old_stream_copied) > deleted:
        raise ConnectionError("the NATS server that was read lacks events that the stream has")
    await _store(database, end, old, dropped)
    return True


async def _bounds(jetstream: JetStreamContext) -> tuple[int, int, int]:
    """The last sequence number that was dropped, the last of all, and how many between were deleted."""
    try:
        state = (await jetstream.stream_info(STREAM)).state
    except NotFoundError:
        return 0, 0, 0
    dropped = max(state.first_seq - 1, 0)
    return dropped, state.last_seq, state.last_seq - dropped - state.messages


async def _read(jetstream: JetStreamContext, sequences: range) -> list[Msg]:
    """The first of these messages that the stream still has."""
    config = ConsumerConfig(
        deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
        opt_start_seq=sequences.start,
        ack_policy=AckPolicy.NONE,
        inactive_threshold=5,
        mem_storage=True,
        num_replicas=1,
    )
    reader = await jetstream.pull_subscribe("", stream=STREAM, config=config)
    try:
        pending = (await reader.consumer_info()).num_pending
        messages = await reader.fetch(min(pending, _AT_ONCE), timeout=10) if pending else []
    finally:
        await reader.unsubscribe()
    if messages and messages[-1].metadata.sequence.consumer != len(messages):
        raise ConnectionError("a message was lost on its way from NATS")
    return [each for each in messages if each.metadata.sequence.stream in sequences]


async def _store(database: Database, end: LogEnd, messages: list[Msg], dropped: int) -> None:
    """With no messages, the rest is gone. What an operator deleted above `dropped` is passed over."""
    copied = messages[-1].metadata.sequence.stream if messages else end.old_stream_end
    found = {each.metadata.sequence.stream for each in messages}
    newest_first = range(min(dropped, copied), end.old_stream_copied, -1)
    expired = next((sequence for sequence in newest_first if sequence not in found), 0)
    logged_at: datetime = min(messages[-1].metadata.timestamp, end.now) if messages else end.now
    rows = list(_rows(messages))
    async with database.locked(Lock.EVENT_LOG, "") as connection:
        if await sql.advance.rows(connection, was=end.old_stream_copied, copied=copied, expired=expired):
            await add_rows(connection, rows, logged_at)


def _rows(messages: list[Msg]) -> Iterator[Row]:
    """A row holds events of one app, whose positions follow each other."""
    runs: list[tuple[str, int, list[Batch[Raw]]]] = []
    for message in messages:
        position = message.metadata.sequence.stream
        try:
            app, batch = _as_batch(message)
        except Invalid as error:
            log.warning("message %d of the stream is left out of the event log: %s", position, error)
            continue
        if not runs or (app, position - 1) != (runs[-1][0], runs[-1][1] + len(runs[-1][2])):
            runs.append((app, position - 1, []))
        runs[-1][2].append(batch)
    for app, after, batches in runs:
        yield from packed(app, batches, after)


def _as_batch(message: Msg) -> tuple[str, Batch[Raw]]:
    event, names = decode(message.data, _OldEvent), _SUBJECT.fullmatch(message.subject)
    numbered = re.fullmatch(r"([0-9a-f]{32})-([0-9]{6,9})", event.id)
    is_plain = re.fullmatch(r"[\w:.-]+", event.subject + event.time) and bytes(event.data).startswith(b"{")
    if not (
        names
        and numbered
        and is_plain
        and (not event.traceparent or re.match(TRACEPARENT, event.traceparent))
    ):
        raise Invalid("Jobyard did not publish it")
    app, kind, name, happened = names.groups()
    convert(event.time, datetime)
    pending = convert([kind, name, happened, event.subject, event.data, event.traceparent], PendingEvent[Raw])
    return app, Batch(numbered[1], event.time, int(numbered[2]), [Raw(msgspec.json.encode(pending))])
