"""Acting on all jobs that match a filter."""

from functools import partial

from jobyard.client.bulk import act_in_batches
from jobyard.errors import Invalid, Malformed, NotFound, Unavailable
from jobyard.messages import subjects
from jobyard.messages.api import Bulk, BulkCount
from jobyard.messages.codec import encode
from jobyard.messages.commands import ActInBulk
from jobyard.messages.jobs import Accepted, JobFilter
from jobyard.names import counted, unknown
from jobyard_overview import receipts
from jobyard_overview.access import WRITERS, Caller
from jobyard_overview.bulk_selection import Selection, remember, select
from jobyard_overview.calls import Call, Routes, digest
from jobyard_server.catalog.catalog import Catalog

routes = Routes()


@routes.add("POST", "/jobs/bulk", WRITERS)
async def act_in_bulk(call: Call, body: Bulk) -> BulkCount:
    """Acts on the jobs that match when it is called. The count leaves out those whose state forbids it.

    With the `as_of` of a dry run, it takes only the jobs that this counted and that still match.
    A repeat with the same Idempotency-Key finishes the first and counts the jobs of both. It leaves alone
    those that have come or ended since the first.
    """
    if body.action in ("retry", "start") and body.note is not None:
        raise Malformed(f"note: a {body.action} takes no note: leave it out")
    asked, catalogs = JobFilter.for_action(body.filter), await call.catalogs()
    _check_names(call.caller, asked, catalogs)
    if body.dry_run:
        selection = await select(call, body.action, asked, began=None, dry_run=body.as_of)
        await remember(call, selection)
        return BulkCount(selection.states.total(), selection.as_of, dict(selection.states))
    caller, key = call.caller.origin.caller, digest(call.request_key, encode(body))
    async with call.backend.database.connection() as connection:
        began, count = await receipts.begin_action(connection, caller, key)
    if count is None:
        selection = await select(call, body.action, asked, began=began, dry_run=body.as_of)
        command = ActInBulk(
            origin=call.caller.origin,
            key=key,
            verb=body.action,
            job_ids=[],
            chosen_at=selection.as_of,
            note=body.note,
        )
        await _carry_out(call, command.within(asked), selection)
        async with call.backend.database.connection() as connection:
            count = await receipts.end_action(connection, caller, key)
    return BulkCount(count)


async def _carry_out(call: Call, command: ActInBulk, selection: Selection) -> None:
    try:
        for app, ids in selection.by_app.items():
            send = partial(call.ask, subjects.scheduler(app, "command"), answer=Accepted)
            await act_in_batches(command, ids, send)
    except Unavailable as outage:
        async with call.backend.database.connection() as connection:
            done = await receipts.done_by_action(connection, command.origin.caller, command.key)
        if not done:
            raise
        raise Unavailable(f"it broke off after {counted(done, 'job')}. For the rest, {outage}") from None


def _check_names(caller: Caller, asked: JobFilter, catalogs: dict[str, Catalog]) -> None:
    """A misspelt name would only give a count of zero."""
    types = {
        name for catalog in catalogs.values() for name, each in catalog.types.items() if caller.sees(each)
    }
    if asked.app and asked.app not in catalogs:
        raise NotFound(unknown("app", asked.app, catalogs))
    if asked.type and asked.type not in types:
        raise Invalid(unknown("type", asked.type, types))
