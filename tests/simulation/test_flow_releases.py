"""Deploys and rollbacks while flows wait."""

import pytest

from jobyard import App
from tests.simulation.flow_puppet import FlowPuppet
from tests.support import shop


async def deploy(world, version):
    app = App("orders", version=version)
    job = app.job(name="echo")(shop.echo.handler)
    await world.register(app)
    server = FlowPuppet(world, app)
    await server.beat()
    return job, server


async def shut_down(world, server):
    server.server.draining = True
    await server.crash()
    await world.pass_time("1s")


async def sleeping_flow(job, server):
    await job.enqueue()
    await server.store(lease := await server.take(), "step", "charge")
    await server.wait(lease, "sleep", "nap", delay="1s")
    return lease


async def reason(world, lease):
    return await world.sql("SELECT reason FROM jobyard.jobs WHERE id = $1", lease.job_id)


@pytest.mark.parametrize("versions", [("1", "2"), (None, None)], ids=["with versions", "without"])
async def test_a_rollback_frees_a_flow_that_a_deploy_has_held(world, versions):
    job, old = await deploy(world, versions[0])
    flow = await sleeping_flow(job, old)
    _, new = await deploy(world, versions[1])
    await shut_down(world, old)
    await new.run("changed", error='it has not been to the stored step "charge"', passed_over=[0])
    await world.restart_scheduler(away_for="5s")
    assert (await reason(world, flow), await new.claim()) == ("changed", [])
    assert "charge" in (await world.job(flow.job_id))["error"]
    _, back = await deploy(world, versions[0])
    await shut_down(world, new)
    stored = await back.read(await back.take())
    assert (len(stored.calls), stored.passed_over) == (2, [])


async def test_a_later_release_frees_it_too_and_only_a_resume_lets_it_pass_over_calls(world):
    job, server = await deploy(world, "1")
    flow = await sleeping_flow(job, server)
    await server.run("changed", passed_over=[0])
    _, server = await deploy(world, "2")
    await server.run("changed", passed_over=[0])
    await world.act("resume", flow.job_id)
    lease = await server.take()
    assert (lease.attempt, (await server.read(lease)).passed_over) == (1, [0])


async def test_a_flow_never_goes_back_to_an_older_release_while_a_newer_one_runs(world):
    job, old = await deploy(world, "1.9")
    of_old = await sleeping_flow(job, old)
    job, new = await deploy(world, "1.10")
    of_new = await sleeping_flow(job, new)
    await world.pass_time("2s")
    assert await old.drain() == [of_old.job_id]
    await shut_down(world, new)
    assert await old.drain() == [of_new.job_id]


async def test_an_older_release_that_finds_a_difference_leaves_the_flow_to_the_newest(world):
    job, old = await deploy(world, "1")
    flow = await sleeping_flow(job, old)
    _, new = await deploy(world, "2")
    await old.run("changed")
    assert (await old.claim(), await new.claim_ids()) == ([], [flow.job_id])
