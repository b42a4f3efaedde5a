"""Reads all that admission needs to know of the jobs that have come."""

from jobyard.messages.jobs import Enqueue, NewJob, Origin
from jobyard_scheduler.engine.pending import MOST_JOBS
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.admission import Admission, duplicate_of
from jobyard_scheduler.jobs.inbox import InboxEntry, entry_of
from jobyard_scheduler.jobs.job import unique_key_of
from jobyard_scheduler.jobs.keys import SentKey, earlier_answers, keys_of_job
from jobyard_server.catalog.catalog import Catalog


async def admit(turn: Turn) -> None:
    entries = await _take_from_inbox(turn) if turn.state.inbox.ids else []
    requests = list(zip(turn.work.enqueues, turn.sent_keys, strict=True))
    if turn.state.inbox.ids:
        # Jobs whose fate depends on earlier ones must not overtake what is left in the inbox.
        turn.is_unfinished = True
        turn.deferred.enqueues = [each for each, _ in requests if _looks_back(turn.catalog, each.message)]
        requests = [(each, keys) for each, keys in requests if not _looks_back(turn.catalog, each.message)]
    if not (entries or requests):
        return
    if origins := [each.message.origin for each, _ in requests if each.message.origin.parent]:
        await _inherit_starters(turn, origins)

    arriving = [
        *(new for each, _ in requests for new in each.message.jobs),
        *(entry.job for entry in entries),
    ]
    sent = [key for _, keys in requests for key in keys] if turn.has_repeats else []
    sent += (key for entry in entries for key in keys_of_job(turn.catalog, entry.job, entry.origin))
    admission = await prepare_admission(turn, arriving, sent, entries)
    for entry in entries:
        admission.accept(entry)
    for request, keys in requests:
        turn.answers.append((request.reply_to, admission.answer(request.message, keys[0])))


async def prepare_admission(
    turn: Turn, arriving: list[NewJob], sent: list[SentKey], entries: list[InboxEntry]
) -> Admission:
    receipts = await earlier_answers(await turn.connection(), turn.app, sent) if sent else {}
    admission = Admission(turn, receipts | turn.receipts, {})
    await turn.load_holders(
        unique_key_of(turn.catalog, new.type, new.tenant, new.unique) for new in arriving if new.unique
    )
    if any(new.depends_on or new.debounce is not None for new in arriving):
        await _load_parents(turn, admission, arriving, entries)
    return admission


async def _take_from_inbox(turn: Turn) -> list[InboxEntry]:
    found = await turn.state.inbox.read(await turn.connection(), turn.app, MOST_JOBS)
    taken = [row for row in found if turn.may_do(("inbox", row["id"]))]
    if len(taken) == len(found):
        turn.state.inbox.have_admitted(found)
    completed = {
        job.unique(turn.catalog): job.id
        for job in turn.jobs.values()
        if job.unique_key and job.state == "completed"
    }
    entries = []
    for row in taken:
        if row["existing_id"] and "signal" in row["options"]:
            turn.flows.sent_by_sql.append(row)
            continue
        entry = entry_of(turn.app, row, is_broken=turn.work.broken == ("inbox", row["id"]))
        just_completed = completed.get(
            unique_key_of(turn.catalog, entry.job.type, entry.job.tenant, entry.job.unique)
        )
        entries.append(entry._replace(completed_duplicate=just_completed) if just_completed else entry)
    return entries


async def _inherit_starters(turn: Turn, origins: list[Origin]) -> None:
    """A parent nearly always runs in this app, and is then in memory. One that is not found is dropped."""
    leased, parents = turn.state.leased, {origin.parent or 0 for origin in origins}
    starters: dict[int, str | None] = {each: leased[each].started_by for each in parents if each in leased}
    if others := list(parents - starters.keys()):
        found = await rows.sql.starters.rows(await turn.connection(), app=turn.app, ids=others)
        starters.update((row[0], row[1]) for row in found)
    for origin in origins:
        if starter := starters.get(origin.parent or 0):
            origin.started_by = starter
        else:
            origin.parent = None


async def _load_parents(
    turn: Turn, admission: Admission, arriving: list[NewJob], entries: list[InboxEntry]
) -> None:
    """Besides the jobs that are named, an entry may turn out to be one that exists, and be depended on."""
    ids = {each for new in arriving for each in new.depends_on or () if isinstance(each, int)}
    ids.update(*turn.holders.values(), (each.ids[0] for each in admission.receipts.values() if each.ids))
    ids.update(entry.completed_duplicate for entry in entries if entry.completed_duplicate)
    for task in filter(None, map(turn.catalog.task_from_code, {new.type for new in arriving})):
        if (state := turn.state.tasks.get(task.id)) and state.run_id:
            ids.add(state.run_id)
    while ids:
        found = await turn.load(ids)
        admission.parents.update((job.id, job) for job in found)
        ids = set(filter(None, map(duplicate_of, found))) - admission.parents.keys() - ids


def _looks_back(catalog: Catalog, request: Enqueue) -> bool:
    if any(new.unique or new.idempotency_key or new.depends_on or new.queue for new in request.jobs):
        return True
    return any(
        catalog.types[name].settings.queue
        for name in {new.type for new in request.jobs} & catalog.types.keys()
    )
