import asyncio
import base64
import copy

from tests.deploy import image
from tests.deploy.calling import api_session, call, check_that_a_job_runs
from tests.deploy.cluster import Cluster
from tests.deploy.rendering import render
from tests.deploy.tls_servers import start_tls_servers
from tests.support.yard import ADMIN_TOKEN


def secret(name, **values):
    data = {key: base64.b64encode(value.encode()) for key, value in values.items()}
    return {"kind": "Secret", "metadata": {"name": name}, "data": data}


async def test_production_scales_from_zero_over_tls_even_with_no_settings_service(tmp_path, machine, stack):
    postgres, nats, authority = await start_tls_servers(stack, tmp_path)

    manifests = copy.deepcopy([*render("production"), *render("add-ons/keda")])
    # There is one NATS server here, where the overlay expects three.
    (settings,) = [each["data"] for each in manifests if "JOBYARD_STREAM_REPLICAS" in each.get("data", ())]
    settings["JOBYARD_STREAM_REPLICAS"] = "1"
    authorities = dict.fromkeys(["postgres.pem", "nats.pem"], authority.cert_pem.bytes().decode())
    manifests += [
        {"kind": "ConfigMap", "metadata": {"name": "jobyard-authorities"}, "data": authorities},
        secret(
            "jobyard",
            JOBYARD_DATABASE_URL=postgres.url,
            JOBYARD_NATS_URL=nats.url,
            JOBYARD_ADMIN_TOKEN=ADMIN_TOKEN,
        ),
        secret("shop-executor", JOBYARD_NATS_URL=nats.url_of("shop-executor")),
    ]
    cluster = Cluster(
        manifests, {name: image.unbuilt(name) for name in ("jobyard", "jobyard-example")}, machine, stack
    )
    settings_pod, _, pod = await asyncio.gather(
        *(cluster.start(f"jobyard-{name}") for name in ("settings-service", "scheduler", "overview-api"))
    )
    registration = (await cluster.start("shop-register", "Job")).process
    assert await registration.exit_code() == 0, registration.output
    async with api_session(ADMIN_TOKEN) as http:
        api = cluster.address("jobyard", pod)[1]
        assert (await call(http, api, "/apps/shop/types/checksum"))["name"] == "checksum"
        await settings_pod.delete()
        await asyncio.gather(check_that_a_job_runs(http, api), cluster.start("shop-executor"))
