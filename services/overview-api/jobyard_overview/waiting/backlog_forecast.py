"""When an app's due jobs will all have run, with the slots that it has or with more."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from asyncpg import Connection

from jobyard.messages.api import BacklogForecast
from jobyard_overview.waiting.buckets import Buckets, KindKey
from jobyard_overview.waiting.census import take_census
from jobyard_overview.waiting.due_jobs import DueJobs, read_due_jobs
from jobyard_overview.waiting.pools import pools_of
from jobyard_overview.waiting.throughput import Bottleneck, Throughput
from jobyard_overview.waiting.workload import Workload
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.planner import by_indexes
from jobyard_server.limits.words import allowance, subject_of
from jobyard_server.ordering.rotation import BucketKey
from jobyard_server.situation import Situation


async def forecast_backlog(
    connection: Connection, situation: Situation, catalog: Catalog, more_slots: int, *, with_system: bool
) -> BacklogForecast:
    async with by_indexes(connection):
        census = (await take_census(connection, [catalog.app]))[catalog.app]
        await census.count_due(connection, situation.now)
        census.due = Counter({kind: n for kind, n in census.due.items() if with_system or not kind.system})
        due = await read_due_jobs(
            Buckets(connection, catalog.app, situation.now), situation, census, None, is_rough=True
        )
        due.sizes = [each for each in due.sizes if with_system or not each.system]
        workload = await Workload.read(connection, catalog, {each.key.type for each in due.sizes})
    pools = pools_of(situation, catalog.app)
    throughput = Throughput(situation, workload, pools)
    all_jobs = list(_spread(due))
    jobs = [each for each in all_jobs if throughput.can_start(each[0], more_slots)]
    bottlenecks = throughput.bottlenecks(jobs, more_slots)
    tightest = max(bottlenecks, key=lambda each: each.seconds, default=Bottleneck(1))
    # However many slots there are, the last job takes its time.
    one_job = max((throughput.soonest_end(key) for key, _, _ in jobs), default=0)
    with_arrivals = max([one_job, *(each.seconds_with_arrivals for each in bottlenecks)])
    gate, count = tightest.gate, round(sum(count for _, count, _ in jobs))
    return BacklogForecast(
        jobs=count,
        stuck_jobs=round(sum(each for _, each, _ in all_jobs)) - count,
        slots=sum(pool.slots for pool in pools) + more_slots,
        seconds=max(tightest.seconds, one_job),
        seconds_with_arrivals=None if with_arrivals == inf else with_arrivals,
        limit=gate and f"{subject_of(gate.key)} allows {allowance(catalog, gate)}",
        is_guess=any(catalog.current_name(key.type) not in workload.samples for key, _, _ in jobs),
        is_lower_bound=census.has_more_due or due.has_more_in_inbox,
    )


def _spread(due: DueJobs) -> Iterator[tuple[BucketKey, float, float]]:
    """Each bucket, with the jobs that it stands for and those that it has itself.

    Uncounted jobs belong to a kind's large buckets. If it has unread buckets, they belong to those.
    """
    sharing = Counter[KindKey]()
    for size in due.sizes:
        sharing[size.key[:5]] += size.has_more or size.key[:5] in due.with_more
    for size in due.sizes:
        is_sample = (kind := size.key[:5]) in due.with_more
        jobs = size.jobs + (due.uncounted[kind] / sharing[kind] if size.has_more or is_sample else 0)
        yield size.key, jobs, size.jobs if is_sample else jobs
