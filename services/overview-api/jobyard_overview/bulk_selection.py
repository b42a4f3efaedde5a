"""Chooses the jobs of a bulk action.

A dry run keeps the ids that it counted. No condition on a job's row could say afterwards whether it matched
then: it may have been in another state, or in a transaction that had not committed.
"""

from array import array
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from asyncpg import Connection
from msgspec import structs

from jobyard.errors import Conflict
from jobyard.messages.commands import BulkVerb, ExpectedState, expected_state
from jobyard.messages.jobs import JobFilter
from jobyard_overview.access import Caller
from jobyard_overview.calls import Call
from jobyard_overview.rejoining import queues_to_rejoin
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statements
from jobyard_server.filters import RANK_IN_BULK, Where
from jobyard_server.situation import Situation

sql = Statements(__file__)


@dataclass
class Selection:
    as_of: datetime
    by_app: "dict[str, array[int]]" = field(default_factory=dict)
    """The ids, in the order in which to act on them."""
    states: Counter[ExpectedState] = field(default_factory=Counter)


async def select(
    call: Call, verb: BulkVerb, asked: JobFilter, *, began: datetime | None, dry_run: datetime | None
) -> Selection:
    """It leaves out jobs that have come or ended since the action `began`, or that the `dry_run` left out."""
    catalogs = await call.catalogs()
    counted = await _remembered(call, dry_run) if dry_run else None
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, catalogs)
        selection = Selection(dry_run or began or situation.now)
        for app in (each for each in catalogs if asked.app in (None, each)):
            where = _allowed(call.caller, verb, asked, catalogs[app]).as_of(selection.as_of, verb)
            where = await situation.narrowed(connection, where, structs.replace(asked, app=app))
            if verb == "retry":
                await _keep_out_of_shared_lanes(connection, where, call.caller, catalogs[app])
            statement = sql.matching.filled(where=str(where), rank=RANK_IN_BULK)
            selection.by_app[app] = ids = array("q")
            async for job_id, state, reason in statement.stream(connection, 2_000, **where.values):
                if counted is None or _is_among(job_id, counted):
                    ids.append(job_id)
                    selection.states[expected_state(state, reason)] += 1
    return selection


async def remember(call: Call, selection: Selection) -> None:
    ids = sorted(chain.from_iterable(selection.by_app.values()))
    async with call.backend.database.connection() as connection:
        await sql.remember.rows(connection, caller=call.caller.origin.caller, as_of=selection.as_of, ids=ids)


async def _remembered(call: Call, as_of: datetime) -> "array[int]":
    async with call.backend.database.connection() as connection:
        ids = await sql.remembered.value(connection, caller=call.caller.origin.caller, as_of=as_of)
    if ids is None:
        raise Conflict("as_of: you have made no such dry run in the past hour: make a new one")
    return array("q", ids)


def _is_among(job_id: int, ordered: "array[int]") -> bool:
    position = bisect_left(ordered, job_id)
    return position < len(ordered) and ordered[position] == job_id


async def _keep_out_of_shared_lanes(
    connection: Connection, where: Where, caller: Caller, catalog: Catalog
) -> None:
    """A tenant's token may not retry a job that would rejoin a shared lane, or whose children would."""
    if shut := [name for name in catalog.queues if not caller.may_hold_up(catalog, name)]:
        where.add("queue IS NULL OR queue <> ALL ($shut) OR lane_role = 'blocking'", shut=shut)
        flows = [flow_id for flow_id, queue in await queues_to_rejoin(connection, where) if queue in shut]
        where.add("id <> ALL ($shut_flows)", shut_flows=flows)


def _allowed(caller: Caller, verb: BulkVerb, asked: JobFilter, catalog: Catalog) -> Where:
    where = caller.jobs().allowing(verb, asked)
    if verb == "cancel":
        where.add(
            "state <> 'running' OR CASE WHEN task IS NULL THEN type <> ALL ($guarded_types)"
            " ELSE task <> ALL ($guarded_tasks) END",
            guarded_types=[name for name, each in catalog.types.items() if not each.settings.cancelable],
            guarded_tasks=[name for name, each in catalog.tasks.items() if not each.settings.cancelable],
        )
    return where
