"""When the jobs at the front will start, found by playing them through one by one."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import inf

from asyncpg import Record

from jobyard_overview.waiting.line import Line, lane_of
from jobyard_overview.waiting.outlook import JobsAhead

_Ahead = defaultdict[tuple[str, str | None, int, bool], Counter[tuple[str | None, str | None]]]
"""Due jobs by type, queue, slots and `newest_only`, and then by tenant and gate keys."""


async def seconds_to_start(line: Line, front: list[Record], most: int) -> dict[int, float]:
    """By id; infinity is never. It leaves out jobs that cannot be among the first `most` to start.

    `front` is in the line's order, and lacks none of the jobs that go before those first ones.
    """
    starts: dict[int, float] = {}
    for app, catalog in line.situation.catalogs.items():
        # A type that was declared a moment ago may be missing from the catalog.
        if jobs := [job for job in front if job["app"] == app and job["type"] in catalog.types]:
            starts |= await _play_through(line, app, jobs, most)
    return starts


async def _play_through(line: Line, app: str, jobs: list[Record], most: int) -> dict[int, float]:
    forecast, rates = await line.forecast(app), await line.lane_rates(app, jobs)
    starts: dict[int, float] = {}
    ends = dict(forecast.ends)
    lanes_free_at = {
        lane: forecast.end_of_running(job["id"], rates[lane])
        for job in forecast.workload.running
        if (lane := lane_of(job)) in rates
    }
    ahead: _Ahead = defaultdict(Counter)
    starts_in_pool: defaultdict[tuple[str, ...], list[float]] = defaultdict(list)
    for job in jobs:
        lane, in_line = lane_of(job), starts_in_pool[tuple(forecast.servers_for(job))]
        if len(in_line) >= most:
            continue
        released = max((ends.get(parent, inf) for parent in job["waits_for"]), default=0)
        if job["lane_role"] == "behind":
            released = max(released, lanes_free_at.get(lane, inf))
        jobs_ahead = list(_jobs_ahead(ahead, job))
        start = forecast.start(job, jobs_ahead, released).seconds
        if job["due_at"] and job["due_at"] <= line.situation.now:
            kind = job["type"], job["queue"], job["slots"], job["newest_only"]
            ahead[kind][job["tenant"], job["gate_keys"]] += 1
            if job["slots"] and start < inf and not forecast.is_gated(job, jobs_ahead):
                # Jobs that wait only for the same servers keep the scheduler's order, which is no estimate.
                start = max(start, in_line[-1] if in_line else 0)
                in_line.append(start)
        starts[job["id"]] = start
        ends[job["id"]] = start + forecast.workload.seconds(job["type"])
        if job["queue"]:
            lanes_free_at[lane] = start + forecast.step_in_lane(job["type"], rates[lane])
    return starts


def _jobs_ahead(ahead: _Ahead, job: Record) -> Iterator[JobsAhead]:
    tenant, keys = job["tenant"], job["gate_keys"]
    for kind, by_party in ahead.items():
        alike: defaultdict[tuple[bool, bool], list[int]] = defaultdict(list)
        for party, jobs in by_party.items():
            alike[party[0] == tenant, party[1] == keys].append(jobs)
        for (own, own_key), counts in alike.items():
            yield JobsAhead(*kind, False, own, own_key, visible=True, jobs=sum(counts), parties=len(counts))
