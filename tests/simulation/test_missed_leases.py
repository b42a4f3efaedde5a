from datetime import timedelta


async def offer_and_miss_the_answer(world, server):
    world.deliver(server.offer())
    await world.owner.decide()
    await world.owner.commit()
    missed, world.in_flight = world.in_flight, []
    return [lease.job_id for _, assignment in missed for lease in assignment.leases]


async def test_a_lease_that_never_began_leaves_no_trace_however_often(world):
    in_lane = {"type": "echo", "queue": "ledger"}
    deadline = world.now + timedelta(minutes=1)
    first, second = await world.ask(world.new_enqueue(in_lane | {"deadline": deadline}, in_lane))
    server = world.add_server()
    for _ in range(3):
        assert await offer_and_miss_the_answer(world, server) == [first]
        world.deliver(server.offer(most=0))
        await world.settle()
    await world.pass_time(timedelta(minutes=2))
    world.deliver(server.offer())
    await world.settle()
    assert [lease.job_id for lease in server.running] == [second]
    row = "SELECT state, attempt, started_at, server, lane_role FROM jobyard.jobs WHERE id = $1"
    assert tuple(await world.connection.fetchrow(row, first)) == ("timed_out", 0, None, None, None)


async def test_a_lease_that_is_sent_again_is_a_new_start_through_every_gate(world):
    await world.override("queue", "mail", rate_limit=60)
    first, second = await world.ask(world.new_enqueue(*[{"type": "echo", "queue": "mail"}] * 2))
    server = world.add_server()
    assert await offer_and_miss_the_answer(world, server) == [first]
    await world.pause("type", "echo")
    assert await offer_and_miss_the_answer(world, server) == []
    await world.pause("type", "echo", paused=False)
    assert await offer_and_miss_the_answer(world, server) == [first]

    await world.pass_time(timedelta(minutes=5))
    world.deliver(server.offer())
    await world.settle()
    server.end(*server.running)
    for seconds, started in ((59, []), (2, [second])):
        await world.pass_time(timedelta(seconds=seconds))
        world.deliver(server.offer())
        await world.settle()
        assert [lease.job_id for lease in server.running] == started


async def test_a_run_whose_lease_is_sent_again_at_once_still_has_its_run_timeout(world):
    _, server = await world.with_task(every="1d", run_timeout="1m")
    assert await server.offer(1, keep=False)
    [lease] = await server.offer(1)
    await world.pass_time("61s")
    assert server.stops == {lease.token}


async def test_a_job_that_ends_and_comes_back_between_two_leases_of_one_turn_has_all_its_events(world):
    [job] = await world.ask(world.new_enqueue({"type": "echo"}))
    server = world.add_server()
    assert await offer_and_miss_the_answer(world, server) == [job]
    world.deliver(server.offer())
    for verb in ("cancel", "retry"):
        world.deliver(world.new_command("act", verb=verb, job_id=job))
    events = [(each["type"].rpartition(".")[2], each["data"]["sequence"]) for each in await world.events()]
    names = ["queued", "started", "queued", "canceled", "queued", "started"]
    assert events == list(zip(names, range(1, 7), strict=True))
