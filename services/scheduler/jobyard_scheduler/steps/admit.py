"""Admits what is in the inbox, and then what came over NATS."""

from functools import partial

from jobyard.messages.jobs import Enqueue
from jobyard_scheduler.agenda import MOST_JOBS, Request
from jobyard_scheduler.rules.admission import Admission, twin_key
from jobyard_scheduler.store import inbox, jobs
from jobyard_scheduler.turn import Turn


async def admit(turn: Turn, requests: list[Request[Enqueue]]) -> None:
    cursor = turn.memory.inbox_cursor
    entries = await inbox.take(await turn.written(), turn.app, cursor, MOST_JOBS) if cursor.ids else []
    if cursor.ids:
        # Jobs whose fate depends on earlier ones must not overtake what is left in the inbox.
        turn.unfinished = True
        turn.deferred.enqueues = [request for request in requests if _looks_back(request.message)]
        requests = [request for request in requests if not _looks_back(request.message)]
    if not (entries or requests):
        return
    sent = [(new, request.message.origin) for request in requests for new in request.message.jobs]
    arriving = [*sent, *((entry.job, entry.origin) for entry in entries)]
    keys = [(request.message.origin.caller, request.message.key) for request in requests]
    keys += [(origin.caller, new.idempotency_key) for new, origin in arriving if new.idempotency_key]
    twins = {key for new, _ in arriving if (key := twin_key(new.type, new.tenant, new.unique))}
    connection = await (turn.written() if twins else turn.connection())
    admission = Admission(
        turn.changes,
        receipts=await jobs.receipts(connection, turn.app, keys),
        twins=await jobs.twins(connection, turn.app, twins),
        ids=iter(await jobs.new_ids(connection, len(sent))),
    )
    for entry in entries:
        admission.accept_from_inbox(entry)
    for request in requests:
        turn.answer(request.reply_to, partial(admission.accept, request.message))


def _looks_back(request: Enqueue) -> bool:
    return any(new.unique or new.idempotency_key for new in request.jobs)
