"""A release's pods, read from the API server and run as processes: they do a job, and pass `helm test`."""

import asyncio
import base64

import pytest

from tests.deploy import image
from tests.deploy.calling import api_session, check_that_a_job_runs
from tests.deploy.chart.control_plane import until
from tests.deploy.chart.helm import CHART, EVERYTHING, EXTERNAL, Refused
from tests.deploy.cluster import Cluster
from tests.deploy.tls_servers import start_tls_servers
from tests.support.post_office import PostOffice
from tests.support.yard import ADMIN_TOKEN

SERVICES = ["jobyard-settings-service", "jobyard-scheduler", "jobyard-overview-api"]


@pytest.fixture
def cluster(machine, stack, nats_image):
    images = {name: image.unbuilt(name) for name in ("jobyard", "jobyard-example")}
    return Cluster([], images | {"nats": nats_image}, machine, stack)


def create(namespace, kind, name, data):
    if kind == "Secret":
        data = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
    namespace.call("POST", kind, body={"metadata": {"name": name}, "data": data})


async def helm_test(helm, namespace, cluster):
    """Plays the kubelet for the test's pod. Returns whether the test passed, and what the pod printed."""

    def pods():
        return [each for each in namespace.list("Pod") if each["metadata"]["name"] == "jobyard-doctor"]

    earlier = pods()
    testing = asyncio.create_task(asyncio.to_thread(helm, "test", "jobyard"))
    cluster.manifests += await asyncio.to_thread(
        until, lambda: [each for each in pods() if each not in earlier]
    )
    process = (await cluster.start("jobyard-doctor", "Pod")).process
    phase = "Failed" if await process.exit_code() else "Succeeded"
    namespace.call("PATCH", "Pod", "/jobyard-doctor/status", {"status": {"phase": phase}})
    try:
        await testing
    except Refused:
        return False, process.output
    return True, process.output


async def test_the_bundled_servers_run_a_job_and_helm_test_passes_only_once_the_services_run(
    helm, namespace, cluster, stack, postgres_image
):
    post = await PostOffice().open()
    stack.callback(post.close)
    create(namespace, "Secret", "mail", {"JOBYARD_SMTP_URL": f"smtp://127.0.0.1:{post.port}"})
    create(namespace, "Secret", "credentials", {"SHOP_KEY": "key"})
    create(namespace, "ConfigMap", "authorities", {"README": "None is needed."})
    helm("install", "jobyard", CHART, values=EVERYTHING | {"sso": {"enabled": False}})
    cluster.manifests += namespace.list()

    (postgres,) = cluster.spec("jobyard-postgres", "StatefulSet")["containers"]
    cluster.hosts["jobyard-postgres:5432"] = await postgres_image(cluster.variables(postgres))
    cluster.hosts.update(
        [cluster.address("jobyard-nats", await cluster.start("jobyard-nats", "StatefulSet"))]
    )
    passed, report = await helm_test(helm, namespace, cluster)
    assert (passed, "FAIL" in report) == (False, True), report

    *_, api = await asyncio.gather(*map(cluster.start, SERVICES))
    (job,) = namespace.list("Job")
    registration = (await cluster.start(job["metadata"]["name"], "Job")).process
    assert await registration.exit_code() == 0, registration.output
    await asyncio.gather(*(cluster.start(f"jobyard-{pool}-executor") for pool in ("shop", "checksums")))
    async with api_session(cluster.data("Secret", "jobyard-passwords")["JOBYARD_ADMIN_TOKEN"]) as http:
        await check_that_a_job_runs(http, cluster.address("jobyard", api)[1])
    passed, report = await helm_test(helm, namespace, cluster)
    assert passed, report


async def test_external_servers_over_verified_tls_run_a_job_and_pass_helm_test(
    helm, namespace, cluster, stack, tmp_path
):
    postgres, nats, authority = await start_tls_servers(stack, tmp_path)

    authorities = dict.fromkeys(["postgres.pem", "nats.pem"], authority.cert_pem.bytes().decode())
    create(namespace, "ConfigMap", "jobyard-authorities", authorities)
    addresses = {"JOBYARD_DATABASE_URL": postgres.url, "JOBYARD_NATS_URL": nats.url}
    create(namespace, "Secret", "jobyard", addresses | {"JOBYARD_ADMIN_TOKEN": ADMIN_TOKEN})
    create(namespace, "Secret", "shop-executor", {"JOBYARD_NATS_URL": nats.url_of("shop-executor")})
    helm("install", "jobyard", CHART, "--set", "nats.external.streamReplicas=1", values=EXTERNAL)
    cluster.manifests += namespace.list()

    *_, api = await asyncio.gather(*map(cluster.start, SERVICES))
    await cluster.start("jobyard-shop-executor")
    async with api_session(ADMIN_TOKEN) as http:
        await check_that_a_job_runs(http, cluster.address("jobyard", api)[1])
    passed, report = await helm_test(helm, namespace, cluster)
    assert passed, report
