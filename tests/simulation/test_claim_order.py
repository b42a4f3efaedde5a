"""Each job that starts is compared with the one that a plain sort of all waiting jobs puts first."""

from datetime import datetime, timedelta
from itertools import count
from random import Random
from typing import NamedTuple

import pytest

from jobyard import App
from tests.simulation.app import handler

TYPES = ("a", "b", "c")


class Waiting(NamedTuple):
    id: int
    type: str
    tenant: str | None
    priority: int
    run_at: datetime


@pytest.mark.parametrize("fair", [True, False])
@pytest.mark.parametrize("in_memory", [2, 2_000])
async def test_jobs_start_by_priority_then_the_tenant_served_longest_ago_then_age(
    world, monkeypatch, fair, in_memory
):
    monkeypatch.setattr("jobyard_server.ordering.ready.MOST_JOBS_OF_A_BUCKET", in_memory)
    monkeypatch.setattr("jobyard_scheduler.dispatch.claims.JOBS_READ_AHEAD", in_memory // 2)
    app, random = App("mill", fair=fair), Random(in_memory + fair)
    for name in TYPES:
        app.job(name=name)(handler)
    await world.register(app)
    servers = [await world.puppet(app, types=types) for types in (None, ["a"], ["b", "c"])]
    waiting, served, stamps, started = [], {}, count(1), 0

    def new_job():
        return {
            "type": random.choice(TYPES),
            "tenant": random.choice([None, "x", "y", "z"]),
            "priority": random.choice([10, 50, 50, 50, 90]),
            # Never so near the present that the turns' own milliseconds would matter.
            "run_at": second + timedelta(seconds=random.randint(-3, 3) - 0.5),
        }

    for _ in range(25):
        second = world.now.replace(microsecond=0) + timedelta(seconds=1)
        await world.pass_time(second - world.now)
        jobs = [new_job() for _ in range(random.randint(1, 24))]
        ids = await world.ask(world.new_enqueue(*jobs))
        waiting += [Waiting(job_id, **job) for job_id, job in zip(ids, jobs, strict=True)]
        if random.random() < 0.3:
            canceled = waiting.pop(random.randrange(len(waiting)))
            await world.ask(world.new_command("act", verb="cancel", job_id=canceled.id))
        if random.random() < 0.1:
            await world.restart_scheduler()
            served.clear()
        server, room = random.choice(servers), random.randint(1, 20)
        may_start = [
            job for job in waiting if job.run_at < second and job.type in (server.server.types or TYPES)
        ]
        expected = []
        while may_start and len(expected) < room:
            job = min(
                may_start, key=lambda job: (job.priority, served.get(job.tenant, 0), job.run_at, job.id)
            )
            may_start.remove(job)
            waiting.remove(job)
            expected.append(job.id)
            served[job.tenant] = next(stamps) if fair else 0
        assert await server.claim_ids(room) == expected
        started += len(expected)
    assert started > 100
