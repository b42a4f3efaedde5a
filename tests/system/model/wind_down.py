"""The end of a run. With every hold lifted all jobs must finish, so none may wait for another in a circle."""

from tests.system.model import actions, mill, tuning


async def wind_down(world):
    model, servers = world.model, world.servers
    world.note("every hold is lifted")
    for pause in sorted(model.pauses):
        await tuning.resume(world, *pause)
    for lane in list(model.lane_rates):
        await tuning.set_lane_rate(world, lane, None)
    for queue in mill.QUEUES:
        await tuning.change(world, "queues", queue, "rate_limit", None)
    for job in model.jobs.values():
        if job.blocking or job.keeps_place or job.unknown or (job.due_tomorrow and not job.is_finished):
            await actions.act(world, job, "skip")
        elif job.paused and not job.is_finished:
            await actions.act(world, job, "resume")
        else:
            continue
        await world.agree()
    await servers.take_all()
    while attempts := servers.attempts():
        world.note("every running job completes")
        await servers.offer(0, [(lease, "completed") for _, lease in attempts])
        await servers.take_all()
    await world.agree()
    stuck = [job for job in model.jobs.values() if not job.is_finished]
    assert not stuck, f"these wait for each other for ever: {stuck}"
