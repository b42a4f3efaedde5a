"""The rows that hold Jobyard against other systems: who takes part, with which settings, and the target."""

from tests.benchmarks.celery_side import celery
from tests.benchmarks.drain import Drain, drain_report, measure_drain
from tests.benchmarks.enqueue import CALLERS, Enqueue, enqueue_report, measure_enqueue
from tests.benchmarks.graphile_side import graphile
from tests.benchmarks.jobyard_app import plain
from tests.benchmarks.jobyard_side import jobyard
from tests.benchmarks.latency import Latency, latency_report, measure_latency
from tests.benchmarks.pgqueuer_side import pgqueuer
from tests.benchmarks.plan import Plan
from tests.benchmarks.procrastinate_side import procrastinate
from tests.benchmarks.results import Result, Side, at_least, at_most, rates
from tests.benchmarks.rounds import Series
from tests.benchmarks.row import Row

Drains, Enqueues, Latencies = list[Series[Drain]], list[Series[Enqueue]], list[Series[Latency]]

# On a pool, PgQueuer writes outcomes while it claims. One connection of it only listens.
DRAIN_POOL = 4


async def _drain(plan: Plan, url: str) -> Drains:
    peers = [pgqueuer(size, DRAIN_POOL) for size in plan.batch_size]
    peers += [procrastinate(plan.slow_jobs // 4), celery(0, plan.slow_jobs // 2), graphile()]
    ours = [jobyard(slots) for slots in plan.slots]
    return await plan.side_by_side(ours, peers, lambda each: measure_drain(each, url, plan.jobs))


def _drain_results(series: Drains) -> list[Result]:
    targets = {"PgQueuer": at_least(2), "Procrastinate": None, "Celery": None, "Graphile Worker": None}
    measured = {each.system for each in series}
    return [
        rates("Drain no-op jobs, one executor", series, "until_published", peer, target)
        for peer, target in targets.items()
        if target or peer in measured
    ]


async def _few_slots(plan: Plan, url: str) -> Drains:
    return await plan.side_by_side(
        [jobyard(8)], [pgqueuer(8, DRAIN_POOL)], lambda each: measure_drain(each, url, plan.slow_jobs)
    )


def _few_slots_results(series: Drains) -> list[Result]:
    return [rates("Drain with 8 slots", series, "until_published", "PgQueuer", at_least(0.8))]


async def _batches(plan: Plan, url: str) -> Enqueues:
    # Batches as large as Jobyard's client makes them, and all in one statement.
    peers = [pgqueuer(2000, 1), pgqueuer(plan.jobs, 1)]
    return await plan.side_by_side(
        [jobyard(0)], peers, lambda each: measure_enqueue(each, url, plan.jobs, singly=False)
    )


def _batches_results(series: Enqueues) -> list[Result]:
    return [rates("Enqueue in batches", series, "until_stored", "PgQueuer", at_least(1))]


async def _singly(plan: Plan, url: str) -> Enqueues:
    peers = [pgqueuer(1, size) for size in plan.pool_size]
    return await plan.side_by_side(
        [jobyard(0)], peers, lambda each: measure_enqueue(each, url, plan.single_jobs, singly=True)
    )


def _singly_results(series: Enqueues) -> list[Result]:
    return [rates(f"Enqueue singly, {CALLERS} callers", series, "until_stored", "PgQueuer", at_least(1))]


async def _latency(plan: Plan, url: str) -> Latencies:
    # PgQueuer starts a single job sooner on one connection than on a pool.
    return await plan.side_by_side(
        [jobyard(8)], [pgqueuer(10, 1)], lambda each: measure_latency(each, url, plan.latency_jobs)
    )


def _latency_results(series: Latencies) -> list[Result]:
    def result(field: str) -> Result:
        sides = {
            each.system: Side(f"{each.system}, {each.setting}", each.median(field) * 1000) for each in series
        }
        work = f"From enqueue to start when idle, {field}"
        return Result(work, "ms", sides.get("Jobyard"), sides.get("PgQueuer"), at_most(1))

    return [result("p50"), result("p99")]


async def _plain(plan: Plan, url: str) -> Drains:
    return await plan.side_by_side(
        [jobyard(8, plain)],
        [celery(8, plan.slow_jobs // 2)],
        lambda each: measure_drain(each, url, plan.slow_jobs),
    )


def _plain_results(series: Drains) -> list[Result]:
    return [rates("Drain plain def jobs, 8 slots", series, "until_published", "Celery", at_least(2))]


DRAIN = Row("drain", Drains, _drain, drain_report, _drain_results)
BESIDE_PEERS = (
    DRAIN,
    Row("few-slots", Drains, _few_slots, drain_report, _few_slots_results),
    Row("enqueue-batches", Enqueues, _batches, enqueue_report, _batches_results),
    Row("enqueue-singly", Enqueues, _singly, enqueue_report, _singly_results),
    Row("latency", Latencies, _latency, latency_report, _latency_results),
    Row("plain-def", Drains, _plain, drain_report, _plain_results),
)
