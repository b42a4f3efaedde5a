"""The rows that hold Jobyard against other systems: who takes part, with which settings, and the target."""

import random
from statistics import mean

from tests.benchmarks.celery_side import celery
from tests.benchmarks.drain import Drain, drain_report, measure_drain
from tests.benchmarks.enqueue import CALLERS, Enqueue, enqueue_report, measure_enqueue
from tests.benchmarks.graphile_side import graphile
from tests.benchmarks.jobyard_app import plain, sleep
from tests.benchmarks.jobyard_side import FAILURE_EVENTS, jobyard, jobyard_with_failure_events
from tests.benchmarks.latency import Latency, latency_report, measure_latency
from tests.benchmarks.pgqueuer_side import pgqueuer
from tests.benchmarks.plan import Plan
from tests.benchmarks.procrastinate_side import procrastinate
from tests.benchmarks.results import Result, Side, at_least, at_least_percent, at_most, rates
from tests.benchmarks.rounds import Series, fastest
from tests.benchmarks.row import Row
from tests.benchmarks.slot_time import SlotTime, measure_slot_time, slot_time_report
from tests.benchmarks.steps import STEP_ROWS

Drains, Enqueues, Latencies = list[Series[Drain]], list[Series[Enqueue]], list[Series[Latency]]
SlotTimes = list[Series[SlotTime]]

DEFAULT_SLOTS = 8
"""What an executor takes on two cores. It is given, so that other machines measure the same work."""


async def _slot_time(plan: Plan, url: str, lengths: range, is_distant: bool) -> SlotTimes:
    jobs = round(plan.slot_seconds * 1000 * DEFAULT_SLOTS / mean(lengths))
    milliseconds = random.Random(0).choices(lengths, k=jobs)
    ours = [jobyard(DEFAULT_SLOTS, sleep)]
    peers = [
        # Its own cap must be at least twice the batch.
        pgqueuer(4, handler="sleep", most_held=DEFAULT_SLOTS),
        # This keeps jobs ready beside those that run, as Jobyard's executor does.
        pgqueuer(8, handler="sleep", most_held=4 * DEFAULT_SLOTS, most_running=DEFAULT_SLOTS),
    ]
    if is_distant:
        ours, peers = [each.distant() for each in ours], [each.distant() for each in peers]
    return await plan.side_by_side(
        ours, peers, lambda each: measure_slot_time(each, url, DEFAULT_SLOTS, milliseconds)
    )


def _slot_time_row(name: str, what: str, lengths: range, is_distant: bool) -> Row[SlotTimes]:
    def results(series: SlotTimes) -> list[Result]:
        def side(each: Series[SlotTime] | None) -> Side | None:
            return each and Side(f"{each.system}, {each.setting}", each.median("busy_share") * 100)

        work, ours = f"Slot time in handlers, {what}", side(fastest(series, "Jobyard", "busy_share"))
        peers = [side(each) for each in series if each.system != "Jobyard"] or [None]
        return [
            Result(work, "%", ours, peer, None if number else at_least_percent(90))
            for number, peer in enumerate(peers)
        ]

    return Row(
        name,
        SlotTimes,
        lambda plan, url: _slot_time(plan, url, lengths, is_distant),
        slot_time_report,
        results,
    )


async def _few_slots(plan: Plan, url: str) -> Drains:
    return await plan.side_by_side(
        [jobyard(DEFAULT_SLOTS)], [pgqueuer(8)], lambda each: measure_drain(each, url, plan.jobs)
    )


def _few_slots_results(series: Drains) -> list[Result]:
    return [rates("Drain no-op jobs, default slots", series, "until_published", "PgQueuer", at_least(1.5))]


async def _drain(plan: Plan, url: str) -> Drains:
    makers = {"all": jobyard, "failures": jobyard_with_failure_events}
    ours = [makers[events](slots) for events in plan.events for slots in plan.slots]
    peers = [pgqueuer(size) for size in plan.batch_size]
    peers += [graphile(), procrastinate(plan.slow_jobs // 10), celery(0, plan.slow_jobs // 4)]
    return await plan.side_by_side(ours, peers, lambda each: measure_drain(each, url, plan.jobs))


def _drain_results(series: Drains) -> list[Result]:
    with_all = [each for each in series if FAILURE_EVENTS not in each.setting]
    with_failures = [each for each in series if FAILURE_EVENTS in each.setting or each.system != "Jobyard"]
    lines = [
        ("all events", with_all, "PgQueuer", at_least(1.5)),
        ("all events", with_all, "Procrastinate", None),
        ("all events", with_all, "Celery", None),
        (FAILURE_EVENTS, with_failures, "PgQueuer", at_least(2)),
        (FAILURE_EVENTS, with_failures, "Graphile Worker", at_least(1)),
    ]
    measured = {each.system for each in series}
    return [
        rates(f"Drain at the best settings, {events}", among, "until_published", peer, target)
        for events, among, peer, target in lines
        if target or peer in measured
    ]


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
        [jobyard(DEFAULT_SLOTS)],
        [pgqueuer(10, 1)],
        lambda each: measure_latency(each, url, plan.latency_jobs),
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
        [jobyard(DEFAULT_SLOTS, plain)],
        [celery(DEFAULT_SLOTS, plan.slow_jobs // 4)],
        lambda each: measure_drain(each, url, plan.slow_jobs),
    )


def _plain_results(series: Drains) -> list[Result]:
    return [rates("Drain plain def jobs, 8 slots", series, "until_published", "Celery", at_least(2))]


BESIDE_PEERS = (
    _slot_time_row("slot-time", "jobs of 2 to 10 ms", range(2, 11), is_distant=False),
    _slot_time_row("slot-time-distant", "distant, jobs of 20 ms", range(20, 21), is_distant=True),
    Row("few-slots", Drains, _few_slots, drain_report, _few_slots_results),
    Row("plain-def", Drains, _plain, drain_report, _plain_results),
    Row("drain", Drains, _drain, drain_report, _drain_results),
    Row("enqueue-batches", Enqueues, _batches, enqueue_report, _batches_results),
    Row("enqueue-singly", Enqueues, _singly, enqueue_report, _singly_results),
    Row("latency", Latencies, _latency, latency_report, _latency_results),
    *STEP_ROWS,
)
