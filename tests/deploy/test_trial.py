"""From `deploy/trial` to a job, and through a rolling restart."""

import asyncio
import os
import re
import stat
import subprocess
import sys
from collections import Counter

import pytest

from tests.deploy import image
from tests.deploy.calling import api_session, call, check_that_a_job_runs
from tests.deploy.cluster import Cluster
from tests.deploy.containers import Container, volume
from tests.deploy.rendering import TrialScript, find
from tests.support.waiting import until
from tests.system.test_install import python_for_nobody

DEPLOYMENTS = ["jobyard-settings-service", "jobyard-scheduler", "jobyard-overview-api", "shop-executor"]

COUNTED = """
import sys

@app.job(attempts=1)
async def counted(ctx: Context, seconds: float, after_sigterm: bool = False) -> None:
    print(f"began job {ctx.job_id}.", file=sys.__stdout__, flush=True)
    while after_sigterm and not ctx.stopping:
        await asyncio.sleep(0.05)
    await asyncio.sleep(seconds)
"""


# A cold cache means downloading every dependency.
@pytest.mark.timeout(600)
@pytest.mark.long
async def test_the_trial_runs_jobs_unprivileged_and_a_rolling_restart_loses_and_repeats_none(
    tmp_path, machine, stack, nats_image, postgres_image
):
    python = python_for_nobody() if os.geteuid() == 0 else sys.executable
    assert python, "no Python of 3.11 or newer is open to an ordinary user"
    images = image.build(machine, python)
    with (images["jobyard-example"].folder / "shop.py").open("a") as app:
        app.write(COUNTED)
    manifests = TrialScript(tmp_path, os.environ).run("kubernetes")
    cluster = Cluster(manifests, images | {"nats": nats_image}, machine, stack)
    assert images["jobyard"].user == cluster.spec("shop-executor")["securityContext"]["runAsUser"] != 0
    images["jobyard"].folder.chmod(0o555)

    (postgres,) = cluster.spec("postgres", "StatefulSet")["containers"]
    cluster.hosts["postgres:5432"] = await postgres_image(cluster.variables(postgres))
    cluster.hosts.update([cluster.address("nats", await cluster.start("nats", "StatefulSet"))])
    pods = dict(zip(DEPLOYMENTS, await asyncio.gather(*map(cluster.start, DEPLOYMENTS)), strict=True))
    http = await stack.enter_async_context(
        api_session(cluster.data("Secret", "jobyard")["JOBYARD_ADMIN_TOKEN"])
    )

    def api():
        return cluster.address("jobyard", pods["jobyard-overview-api"])[1]

    await check_that_a_job_runs(http, api())

    # So that the first executor has a job to finish, whichever of the two gets the others.
    lasting = {"app": "shop", "type": "counted", "args": {"seconds": 0.5, "after_sigterm": True}}
    accepted = [(await call(http, api(), "/jobs", lasting))["id"]]
    executors, restarted = [pods["shop-executor"]], asyncio.Event()

    def began():
        return Counter(
            int(n) for pod in executors for n in re.findall(r"began job (\d+)", pod.process.output)
        )

    async def enqueue(seconds):
        """With no second try, so one dropped request fails the test."""
        while not restarted.is_set():
            job = {"app": "shop", "type": "counted", "args": {"seconds": seconds}}
            accepted.append((await call(http, api(), "/jobs", job))["id"])
            await asyncio.sleep(max(seconds / 2, 0.05))

    async def restart():
        for name in DEPLOYMENTS:
            so_far = len(began())
            await until(lambda so_far=so_far: len(began()) > so_far + 10)
            old, pods[name] = pods[name], await cluster.start(name)
            await old.delete()
        executors.append(pods["shop-executor"])
        restarted.set()

    await asyncio.gather(enqueue(0), enqueue(0.1), enqueue(1.5), restart())

    async def has_completed_all():
        found = await call(http, api(), "/jobs?type=counted&state=completed&limit=1000")
        return {job["id"] for job in found["items"]} == set(sorted(accepted)[-1000:])

    assert re.search(r"stopping, with [1-9]\d* jobs running", executors[0].process.output)
    await until(lambda: len(began()) == len(accepted), 60)
    await until(has_completed_all)
    assert began() == Counter(accepted)


def test_each_trial_has_passwords_of_its_own_and_keeps_them(tmp_path):
    def secrets(manifests):
        return {each["metadata"]["name"]: each["data"] for each in manifests if each["kind"] == "Secret"}

    script = TrialScript(tmp_path, os.environ)
    first, again = script.run("kubernetes"), script.run("kubernetes", "registry.example.com/team/")
    assert secrets(first) == secrets(again)
    pushed = re.findall(r"^push (.*)", (script.state / "docker").read_text(), re.MULTILINE)
    specs = [find(again, "Deployment", name)["spec"]["template"]["spec"] for name in DEPLOYMENTS]
    used = {container["image"] for spec in specs for container in spec["initContainers"] + spec["containers"]}
    assert (
        used
        == set(pushed)
        == {f"registry.example.com/team/{name}:0.1.0" for name in ("jobyard", "jobyard-example")}
    )

    (script.state / "secret-jobyard-trial").unlink()
    refused = subprocess.run(
        [script.deploy / "trial", "kubernetes"], env=script.environment, capture_output=True
    )
    assert (refused.returncode, b"no trial" in refused.stderr) == (1, True)

    (script.state / "secret-jobyard").unlink()
    passwords = [
        *secrets(first)["jobyard-trial"].values(),
        *secrets(script.run("kubernetes"))["jobyard-trial"].values(),
    ]
    assert len(set(passwords)) == len(passwords)


async def test_the_compose_file_runs_a_job(tmp_path, machine, stack, nats_image, postgres_image):
    script = TrialScript(tmp_path, os.environ)
    (config,), hosts = script.run("compose"), {}
    assert stat.S_IMODE((script.deploy / ".env").stat().st_mode) == 0o600
    services = config["services"]
    assert {each["build"]["target"] for each in services.values() if "build" in each} <= image.stages().keys()

    def start(name, image, **mounts):
        command, variables = image.entrypoint + services[name]["command"], services[name]["environment"]
        container = Container(command, variables, image, mounts, hosts, machine)
        stack.callback(container.destroy)
        return container

    hosts["postgres:5432"] = await postgres_image(services.pop("postgres")["environment"])
    nats = start("nats", nats_image, **{"/etc/jobyard": script.deploy / "nats", "/data": volume(machine)})
    hosts["nats:4222"] = f"127.0.0.1:{nats.ports['4222']}"
    assert await start("migrate", image.unbuilt("jobyard")).exit_code() == 0
    running = {
        name: start(name, image.unbuilt(services[name]["image"].partition(":")[0]))
        for name in services.keys() - {"nats", "migrate"}
    }
    for name, container in running.items():
        container.port = container.ports["9090"]
        await container.ready()
        check = container.execute(services[name]["healthcheck"]["test"][1:])
        assert await asyncio.to_thread(check.wait) == 0, container.output
    async with api_session(services["overview-api"]["environment"]["JOBYARD_ADMIN_TOKEN"]) as http:
        await check_that_a_job_runs(http, f"127.0.0.1:{running['overview-api'].ports['8080']}")
