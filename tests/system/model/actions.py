"""What operators do to jobs, one at a time and in bulk."""

import asyncio

from tests.support.waiting import until
from tests.system.model import effects

ACTIONS = ("retry", "retry", "retry", "cancel", "skip", "delete", "pause", "resume")


async def act_on_a_job(world):
    action = world.random.choice(ACTIONS)
    if jobs := _candidates(world, action):
        await act(world, _pick(world, jobs), action)


def _candidates(world, action):
    return [job for job in world.model.jobs.values() if action in effects.allowed_actions(job)]


def _pick(world, jobs):
    """The jobs that hold others up are the ones that matter most."""
    telling = [job for job in jobs if job.blocking or job.state == "running" or world.model.dependents(job)]
    return world.random.choice(telling if telling and world.chance(0.6) else jobs)


async def act(world, job, action):
    if action == "cancel" and job.state == "running":
        await _cancel_running(world, job)
        return
    if action == "delete":
        await world.ask("DELETE", f"/jobs/{job.id}")
    else:
        await world.ask("POST", f"/jobs/{job.id}/{action}", {})
    effects.act(world.model, [job], action)


async def _cancel_running(world, job):
    """The answer waits for the handler to stop. Until it has, the job keeps its lane and its limits."""
    [(puppet, lease)] = [attempt for attempt in world.servers.attempts() if attempt[1].token == job.token]
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(world.ask("POST", f"/jobs/{job.id}/cancel", {}))
        await until(lambda: lease.token in puppet.stops)
        effects.act(world.model, [job], "cancel")
        await world.servers.offer(2)
        kind = world.random.choice(("stopped", "stopped", "completed"))
        world.note(f"job {job.id} reports {kind}")
        await world.servers.offer(0, [(lease, kind)])


async def act_in_bulk(world):
    action = world.random.choice(("retry", "retry", "retry", "cancel", "skip", "delete"))
    if not (jobs := _candidates(world, action)):
        return
    sample = _pick(world, jobs)
    names = ["state", world.random.choice(("state", "type", "queue", "key", "tenant"))]
    wanted = {name: value for name in names if (value := getattr(sample, name))}
    if action == "retry":
        # A job that cannot be retried alone may be, together with what it depends on.
        jobs += [job for job in world.model.jobs.values() if job.is_finished and job not in jobs]
    jobs = [job for job in jobs if wanted.items() <= vars(job).items()]
    if action == "retry" and sample.unknown:
        # Their effects may repeat, so a retry must ask for them by name.
        wanted["reason"] = "unknown"
    await world.ask("POST", "/jobs/bulk", {"action": action, "filter": {"app": world.app.name, **wanted}})
    effects.act(world.model, jobs, action)
