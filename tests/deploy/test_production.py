import asyncio
import base64
import copy

import trustme

from jobyard_cli.dev.postgres import LocalPostgres
from tests.deploy import image
from tests.deploy.calling import api_session, call, check_that_a_job_runs
from tests.deploy.cluster import Cluster
from tests.deploy.postgres_tls import require_tls
from tests.deploy.rendering import DEPLOY, render
from tests.support.nats_servers import ConfiguredNats
from tests.support.yard import ADMIN_TOKEN


def secret(name, **values):
    data = {key: base64.b64encode(value.encode()) for key, value in values.items()}
    return {"kind": "Secret", "metadata": {"name": name}, "data": data}


async def test_production_scales_from_zero_over_tls_even_with_no_settings_service(tmp_path, machine, stack):
    authority, pem = trustme.CA(), tmp_path / "nats.pem"
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(pem)
    postgres = stack.enter_context(LocalPostgres(tmp_path / "postgres"))
    await asyncio.to_thread(require_tls, postgres, certificate)
    config = f'tls {{ cert_file: "{pem}", key_file: "{pem}" }}\n{(DEPLOY / "nats/users.conf").read_text()}'
    nats = stack.enter_context(ConfiguredNats(tmp_path / "nats", config))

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
