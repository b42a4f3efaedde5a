"""What an owner has in memory must be what a new owner would load from the tables."""

from collections import defaultdict

from jobyard_scheduler.dispatch.rotation import bucket_key_of, position_of
from jobyard_scheduler.engine.opening import load_state
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.phases import Ready
from jobyard_server.limits.kinds import rate_of

_WAITING = f"SELECT {rows.JOB_COLUMNS} FROM jobyard.live_jobs j WHERE app = $1"


async def check_memory(connection, state):
    fresh = await load_state(connection, state.catalog.app, state.epoch)
    assert state.leased == fresh.leased
    assert state.by_server == fresh.by_server
    assert state.reservation_rows == fresh.reservation_rows
    assert state.left_over == fresh.left_over
    assert state.tasks == fresh.tasks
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


def _starts(state):
    counts = {}
    for key, window in state.gates.windows.items():
        if rate := rate_of(state.catalog, key[1]):
            counts[key] = sum(jobs for at, jobs in window.starts if at > state.gates.now - rate.period)
    return {key: jobs for key, jobs in counts.items() if jobs}
