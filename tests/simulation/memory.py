"""What an owner has in memory must be what a new owner would load from the tables."""

from collections import defaultdict
from datetime import timedelta

from jobyard_scheduler.engine.loading import load_state
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.phases import Ready
from jobyard_scheduler.maintenance import housekeeping
from jobyard_server.limits.kinds import rate_of
from jobyard_server.ordering.rotation import bucket_key_of, position_of

_WAITING = f"SELECT {rows.JOB_COLUMNS} FROM jobyard.live_jobs j WHERE app = $1"
_MISCOUNTED = """
    WITH kept AS (SELECT * FROM jobyard.job_counts WHERE jobs <> 0), counted AS (TABLE jobyard.counted_jobs)
    (TABLE kept EXCEPT TABLE counted) UNION ALL (TABLE counted EXCEPT TABLE kept)
"""


async def check_memory(connection, state):
    fresh = await load_state(connection, state.catalog.app, state.epoch)
    assert state.leased == fresh.leased
    assert state.by_server == fresh.by_server
    assert state.reservation_rows == fresh.reservation_rows
    assert state.left_over == fresh.left_over
    assert state.tasks == fresh.tasks
    assert state.waiting == fresh.waiting
    assert not await connection.fetch(_MISCOUNTED)
    assert _back_offs(state, fresh.gates.now) == _back_offs(fresh, fresh.gates.now)
    if state.catalog.version == fresh.catalog.version:
        fresh.gates.now = state.gates.now
        assert state.gates.running == fresh.gates.running
        assert _starts(state) == _starts(fresh)

    stored = defaultdict(list)
    for job in rows.jobs_of(await connection.fetch(_WAITING, state.catalog.app)):
        if isinstance(job.phase, Ready) and job.id not in fresh.leased:
            stored[bucket_key_of(job)].append(job)
    assert set(stored) <= set(fresh.ready.buckets)
    assert set(stored) <= set(state.ready.buckets)
    for key, bucket in state.ready.buckets.items():
        first = [job for job in stored[key] if not bucket.rest or position_of(job) < bucket.rest]
        assert list(bucket.jobs) == sorted(first, key=position_of)


async def check_nothing_is_left(world):
    """Of the tenants and keys of jobs that have all ended a while ago."""
    for _ in range(2):
        await world.pass_time(timedelta(minutes=2))
        for server in (each for each in world.servers.values() if each.state == "active"):
            world.deliver(server.offer())
        await world.settle()
    state = world.owner.state
    gates, ready = state.gates, state.ready
    assert not (gates.running or gates.windows or gates.back_offs or state.waiting.jobs)
    assert not (ready.buckets or ready._served or ready._parked.lines or ready._parked._line_of)
    await housekeeping.tidy(world.connection)
    for table in ("starts", "back_offs", "job_count_parts", "waiting_counts WHERE tenant <> ''"):
        assert not await world.connection.fetchval(f"SELECT count(*) FROM jobyard.{table}"), table


def _back_offs(state, now):
    return {key: each for key, each in state.gates.back_offs.items() if each.ends_at > now}


def _starts(state):
    counts = {}
    for key, window in state.gates.windows.items():
        if rate := rate_of(state.catalog, key.name, key.tenant):
            counts[key] = sum(jobs for at, jobs in window.starts if at > state.gates.now - rate.period)
    return {key: jobs for key, jobs in counts.items() if jobs}
