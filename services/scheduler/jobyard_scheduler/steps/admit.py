"""Admits what is in the inbox, and then what came over NATS."""

from jobyard.errors import Refused
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin
from jobyard_scheduler.agenda import MOST_JOBS, Request
from jobyard_scheduler.rules.admission import (
    Admission,
    InboxEntry,
    key_of_job,
    keys_under_other_names,
    sent_keys,
    twin_key,
)
from jobyard_scheduler.store import inbox, jobs, receipts
from jobyard_scheduler.turn import Turn
from jobyard_server.catalog.catalog import Catalog

_JOBS_A_SLICE = 400


async def admit(turn: Turn, requests: list[Request[Enqueue]], free_slots: int) -> None:
    cursor, catalog = turn.memory.inbox_cursor, turn.changes.catalog
    entries = await inbox.take(await turn.written(), turn.app, cursor, MOST_JOBS) if cursor.ids else []
    if cursor.ids:
        # Jobs whose fate depends on earlier ones must not overtake what is left in the inbox.
        turn.unfinished = True
        turn.deferred.enqueues = [each for each in requests if _looks_back(catalog, each.message)]
        requests = [each for each in requests if not _looks_back(catalog, each.message)]
    if not (entries or requests):
        return
    if origins := [each.message.origin for each in requests if each.message.origin.parent]:
        await _inherit_starters(turn, origins)
    admission = await _prepare(turn, entries, [request.message for request in requests])
    await turn.write_meanwhile()
    for entry in entries:
        admission.accept_from_inbox(entry)
    # Jobs that start at once are better left unwritten until then, and inserted as running.
    most_will_wait = sum(len(request.message.jobs) for request in requests) > 2 * free_slots
    for request in requests:
        answer = await _answer(turn, admission, request.message, in_slices=most_will_wait)
        turn.answers.append((request.reply_to, answer))


async def _answer(
    turn: Turn, admission: Admission, request: Enqueue, *, in_slices: bool
) -> Accepted | Refused:
    """Admits all of the request's jobs or none. PostgreSQL can insert one slice while the next is made."""
    if earlier := admission.earlier_answer(request):
        return earlier
    try:
        admission.check(request)
    except Refused as refusal:
        return refusal
    answer, refs = Accepted([], []), dict[str, int]()
    for count, new in enumerate(request.jobs, 1):
        admission.accept(new, request.origin, answer, refs)
        if in_slices and count % _JOBS_A_SLICE == 0:
            await turn.write_meanwhile()
    admission.keep_answer(request, answer)
    return answer


async def _inherit_starters(turn: Turn, origins: list[Origin]) -> None:
    """A parent nearly always runs in this app, and is then on the board. A false one is dropped."""
    leased, parents = turn.changes.board.leased, {origin.parent or 0 for origin in origins}
    starters: dict[int, str | None] = {each: leased[each].started_by for each in parents if each in leased}
    if others := parents - starters.keys():
        starters |= await jobs.starters(await turn.connection(), turn.app, others)
    for origin in origins:
        if starter := starters.get(origin.parent or 0):
            origin.started_by = starter
        else:
            origin.parent = None


async def _prepare(turn: Turn, entries: list[InboxEntry], requests: list[Enqueue]) -> Admission:
    arriving = [*(new for request in requests for new in request.jobs), *(entry.job for entry in entries)]
    keys = sent_keys(requests) if turn.opening.has_repeats else []
    keys += [sent for entry in entries if (sent := key_of_job(entry.job, entry.origin))]
    catalog = turn.changes.catalog
    keyed = [(new, each.origin) for each in requests for new in each.jobs if new.idempotency_key]
    for new, origin in (*keyed, *((entry.job, entry.origin) for entry in entries)):
        keys += keys_under_other_names(catalog, new, origin)
    unique = {
        key for new in arriving if new.unique and (key := twin_key(catalog, new.type, new.tenant, new.unique))
    }
    connection = await (turn.written() if unique else turn.connection())
    admission = Admission(
        turn.changes,
        receipts=await receipts.of_enqueues(connection, turn.app, keys),
        twins=await jobs.twins(connection, catalog, unique),
        known={},
        unused_ids=iter(turn.opening.new_ids),
    )
    if any(new.depends_on for new in arriving):
        await _load_parents(turn, admission, arriving, entries)
    return admission


async def _load_parents(
    turn: Turn, admission: Admission, arriving: list[NewJob], entries: list[InboxEntry]
) -> None:
    """Besides the jobs that are named, an entry may turn out to be one that exists, and be depended on."""
    ids = {each for new in arriving for each in new.depends_on or () if isinstance(each, int)}
    ids.update(
        admission.twins.values(), (receipt.ids[0] for receipt in admission.receipts.values() if receipt.ids)
    )
    ids.update(entry.completed_twin for entry in entries if entry.completed_twin)
    for task in filter(None, map(turn.changes.catalog.task_from_code, {new.type for new in arriving})):
        if (state := turn.changes.board.tasks.get(task.id)) and state.run_id:
            ids.add(state.run_id)
    while ids:
        found = await turn.load(ids)
        admission.known.update((job.id, job) for job in found)
        ids = {job.duplicate_of for job in found if job.duplicate_of} - admission.known.keys() - ids


def _looks_back(catalog: Catalog, request: Enqueue) -> bool:
    if any(new.unique or new.idempotency_key or new.depends_on or new.queue for new in request.jobs):
        return True
    return any(
        catalog.types[name].settings.queue
        for name in {new.type for new in request.jobs} & catalog.types.keys()
    )
