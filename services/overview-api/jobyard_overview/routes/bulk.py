"""Acting on all jobs that match a filter."""

from array import array
from datetime import datetime

from msgspec import structs

from jobyard.client.bulk import act_in_batches
from jobyard.errors import Invalid, Malformed, NotFound
from jobyard.messages import subjects
from jobyard.messages.api import Bulk, BulkCount
from jobyard.messages.codec import encode
from jobyard.messages.commands import ActInBulk, BulkVerb
from jobyard.messages.jobs import Accepted, JobFilter
from jobyard.names import unknown
from jobyard_overview import receipts
from jobyard_overview.access import WRITERS, Caller
from jobyard_overview.calls import Call, Routes, digest
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.filters import RANK_IN_BULK
from jobyard_server.situation import Situation

routes = Routes()

_IN_ORDER = f"{RANK_IN_BULK}, lane_position, id"


@routes.add("POST", "/jobs/bulk", WRITERS)
async def act_in_bulk(call: Call, body: Bulk) -> BulkCount:
    """Acts on the jobs that match when it is called. The count leaves out those whose state forbids it.

    A repeat with the same Idempotency-Key leaves alone the jobs that have come or ended since the first.
    """
    if body.action in ("retry", "start") and body.note is not None:
        raise Malformed(f"note: a {body.action} takes no note: leave it out")
    asked, catalogs = JobFilter.for_action(body.filter), await call.catalogs()
    _check_names(call.caller, asked, catalogs)
    if body.dry_run:
        return BulkCount(sum(map(len, (await _choose(call, body.action, asked, catalogs)).values())))
    caller, key = call.caller.origin.caller, digest(call.request_key, encode(body))
    async with call.backend.database.connection() as connection:
        began, count = await receipts.begin_action(connection, caller, key)
    if count is None:
        command = ActInBulk(
            origin=call.caller.origin,
            key=key,
            verb=body.action,
            job_ids=[],
            chosen_at=began,
            note=body.note,
        ).within(asked)
        chosen = await _choose(call, body.action, asked, catalogs, began)
        count = sum([await _act_on(call, command, app, ids) for app, ids in chosen.items()])
        async with call.backend.database.connection() as connection:
            await receipts.end_action(connection, caller, key, count)
    return BulkCount(count)


def _check_names(caller: Caller, asked: JobFilter, catalogs: dict[str, Catalog]) -> None:
    """A misspelt name would only give a count of zero."""
    types = {
        name for catalog in catalogs.values() for name, each in catalog.types.items() if caller.sees(each)
    }
    if asked.app and asked.app not in catalogs:
        raise NotFound(unknown("app", asked.app, catalogs))
    if asked.type and asked.type not in types:
        raise Invalid(unknown("type", asked.type, types))


async def _choose(
    call: Call, verb: BulkVerb, asked: JobFilter, catalogs: dict[str, Catalog], as_of: datetime | None = None
) -> "dict[str, array[int]]":
    chosen = {}
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, catalogs)
        for app in (each for each in catalogs if asked.app in (None, each)):
            where = call.caller.jobs().allowing(verb, asked).as_of(as_of or situation.now, verb)
            shut = [name for name in catalogs[app].queues if not call.caller.may_hold_up(catalogs[app], name)]
            if shut and verb == "retry":
                where.add("queue IS NULL OR queue <> ALL ($shut) OR lane_role = 'blocking'", shut=shut)
            chosen[app] = ids = array("q")
            async for job_id in situation.matching(
                connection, where, structs.replace(asked, app=app), _IN_ORDER
            ):
                ids.append(job_id)
    return chosen


async def _act_on(call: Call, command: ActInBulk, app: str, ids: "array[int]") -> int:
    subject = subjects.scheduler(app, "command")
    return await act_in_batches(command, ids, lambda batch: call.ask(subject, batch, Accepted))
