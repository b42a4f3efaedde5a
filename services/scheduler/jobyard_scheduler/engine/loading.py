"""Loads an app's state for its owner, and brings it up to date at the start of each turn."""

from datetime import timedelta

from asyncpg import Connection

from jobyard_scheduler.dispatch.claims import load_buckets
from jobyard_scheduler.dispatch.reservations import load_reserved
from jobyard_scheduler.engine import unsettled
from jobyard_scheduler.engine.pending import Pending
from jobyard_scheduler.engine.state import AppState, LatestOffer
from jobyard_scheduler.engine.turn import Committing, Superseded, Turn
from jobyard_scheduler.flows.rows import with_latest_steps
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.keys import SentKey, keys_of
from jobyard_scheduler.limits.quota import load_counts
from jobyard_scheduler.tasks import runs
from jobyard_scheduler.tasks.state import TaskState
from jobyard_server.back_offs import read_back_offs
from jobyard_server.catalog.catalog import Catalog, Stamp
from jobyard_server.catalog.loading import catch_up
from jobyard_server.database.epoch import EPOCH
from jobyard_server.database.statements import Statements
from jobyard_server.limits.gates import Gates, Start
from jobyard_server.ordering.ready import ReadyIndex

sql = Statements(__file__, epoch=EPOCH)

_LANE_POSITIONS_AT_ONCE = 1 << 20


async def begin_epoch(connection: Connection, app: str, scheduler_id: str) -> int | None:
    """Under the app's lock. No earlier turn can commit after this. None if another owns the app."""
    epoch: int | None = await sql.begin_epoch.value(connection, app=app, scheduler_id=scheduler_id)
    return epoch


async def load_state(connection: Connection, app: str, epoch: int) -> AppState:
    """It reads one row for each bucket and each lease, however many jobs wait."""
    catalog, [(now, server_epoch, version)] = Catalog(app), await sql.stamp.rows(connection, app=app)
    await catch_up(connection, catalog, Stamp(server_epoch, version))
    state = AppState(catalog, epoch, Gates(catalog, now), ReadyIndex(now, fair=catalog.settings.fair))
    await load_buckets(connection, app, state.ready)
    leased = rows.jobs_of(await rows.sql.leased.rows(connection, app=app))
    for job in (*await with_latest_steps(connection, leased), *await load_reserved(connection, state)):
        assert job.lease
        state.hold(job, job.lease.server_id)
        offer = LatestOffer(job.lease.offer, job.started_at or now)
        state.latest_offers[job.lease.server_id] = max(
            state.latest_offers.get(job.lease.server_id, offer), offer
        )
    await _load_starts(connection, state)
    state.gates.back_offs = (await read_back_offs(connection, [app])).get(app, {})
    state.gates.exist |= bool(state.gates.back_offs)
    state.waiting = await load_counts(connection, app)
    state.tasks = {
        row["task_id"]: TaskState(**row) for row in await runs.sql.states.rows(connection, app=app)
    }
    state.tasks_to_review = {*state.tasks, *catalog.tasks_by_id}
    await unsettled.load(connection, state)
    return state


async def _load_starts(connection: Connection, state: AppState) -> None:
    state.gates.windows.clear()
    for row in await sql.starts.rows(connection, app=state.catalog.app):
        state.gates.add_start(Start(*row))


async def open_turn(
    connection: Connection, state: AppState, work: Pending, earlier: Committing | None
) -> Turn:
    catalog, sent_keys = state.catalog, _sent_keys(state.catalog, work)
    keys = [key for sent in sent_keys for each in sent for key in (each.scoped, each.bare)]
    [row] = await sql.open.rows(
        connection,
        app=catalog.app,
        unseen_from=state.inbox.unseen_from,
        unseen=state.inbox.unseen,
        new_jobs=sum(len(request.message.jobs) for request in work.enqueues),
        needs_lane_positions=len(state.lane_positions) < _LANE_POSITIONS_AT_ONCE // 2,
        callers=[caller for caller, _ in keys],
        keys=[key for _, key in keys],
    )
    if (row["epoch"], row["server_epoch"]) != (state.epoch, catalog.stamp.epoch):
        raise Superseded
    # The figures are counted up to a job's end, and rely on no later turn having the same time.
    state.gates.now = max(state.gates.now + timedelta.resolution, row["now"])
    state.inbox.have_looked(row)
    if block := row["lane_block"]:
        state.lane_positions = range(block * _LANE_POSITIONS_AT_ONCE, (block + 1) * _LANE_POSITIONS_AT_ONCE)
    turn = Turn(connection, state, work, earlier)
    turn.new_ids, turn.sent_keys = row["new_ids"][::-1], sent_keys
    turn.has_repeats = row["has_repeats"] or (
        earlier is not None and any(key in earlier.receipts for key in keys)
    )
    if row["version"] != catalog.version:
        # The turn before is fenced by the version that it read, and tells servers of that catalog.
        connection, gated_by, limits = await turn.connection(), catalog.gates_revision, dict(catalog.limits)
        state.tasks_to_review |= await catch_up(
            connection, catalog, Stamp(row["server_epoch"], row["version"])
        )
        # A type may have got another name.
        turn.sent_keys, turn.has_repeats = _sent_keys(catalog, work), True
        if catalog.gates_revision != gated_by:
            state.reset_gates()
        if catalog.limits != limits:
            # A limit may now be split among tenants or keys in another way.
            await _load_starts(connection, state)
    return turn


def _sent_keys(catalog: Catalog, work: Pending) -> list[list[SentKey]]:
    return [keys_of(catalog, request.message) for request in work.enqueues]
