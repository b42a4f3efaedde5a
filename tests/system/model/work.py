"""What servers and schedulers do, and what befalls them."""

ENDINGS = {"completed": 8, "error": 3, "fail": 2, "timeout": 2, "snooze": 1, "skip": 1}


async def claim(world):
    free = world.random.randint(1, 3)
    world.note(f"each server offers {free}")
    await world.servers.offer(free)


async def claim_all(world):
    world.note("the servers take all that can run")
    await world.servers.take_all()


async def finish(world):
    """Outcomes and claims race each other, through both schedulers."""
    attempts, free = world.servers.attempts(), world.random.choice((0, 2))
    chosen = world.random.sample(attempts, min(len(attempts), world.random.randint(1, 4)))
    endings = [(lease, _ending(world)) for _, lease in chosen]
    world.note(
        f"each server offers {free}, and reports { ({lease.job_id: kind for lease, kind in endings}) }"
    )
    await world.servers.offer(free, endings)


async def lose_a_server(world):
    if attempts := world.servers.attempts():
        puppet, _ = world.random.choice(attempts)
        world.note(f"the server of jobs {[lease.job_id for lease in puppet.held.values()]} is lost")
        await world.servers.lose(puppet)


async def report_late(world):
    if world.servers.lost:
        (puppet, lease), kind = world.random.choice(world.servers.lost), _ending(world)
        world.note(f"the lost server of job {lease.job_id} reports {kind}")
        await world.servers.report_late(puppet, lease, kind)


async def restart_a_scheduler(world):
    world.note("the older scheduler restarts")
    await world.schedulers.pop(0).stop()
    world.schedulers.append(await world.yard.start_scheduler())


def _ending(world):
    return world.random.choices(list(ENDINGS), list(ENDINGS.values()))[0]
