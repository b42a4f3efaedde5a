"""Programs of 0.1.0 work on while the services are replaced under them, with the NATS users of 0.1.0."""

import asyncio
import json
import signal

import pytest

from tests.support.nats_servers import ConfiguredNats, users_for
from tests.support.processes import free_port
from tests.support.proxy import Proxy
from tests.support.waiting import until
from tests.upgrade.installation import APP, Installation, printed

USERS = ("--app=depot", "--app=words", "--subscriber=ledger=depot", "--subscriber=tally=words")


@pytest.fixture
async def site(released, database_url, tmp_path):
    async with Installation(tmp_path, released) as site:
        site.token = "the-first-admin-token"
        site.variables |= {"JOBYARD_DATABASE_URL": database_url, "JOBYARD_ADMIN_TOKEN": site.token}
        await (await site.connect()).execute("DROP SCHEMA jobyard CASCADE")
        users, migrate = site.start("nats-users", *USERS, old=True), site.start("migrate", old=True)
        assert (await users.exit_code(), await migrate.exit_code()) == (0, 0)
        site.nats = site.enter_context(ConfiguredNats(tmp_path / "nats", users.output))
        site.api_ports = []
        site.port = (await site.enter_async_context(Proxy(lambda: site.api_ports))).port
        yield site


async def start_services(site, old):
    port = free_port()
    services = [
        site.start(*command, old=old, probed=True, JOBYARD_NATS_URL=site.nats.url)
        for command in (["settings-service"], ["scheduler"], ["overview-api", "--port", port])
    ]
    await asyncio.gather(*(each.ready() for each in services))
    site.api_ports = [port]
    return services


async def test_the_releases_programs_work_on_through_a_rolling_upgrade(site, released):
    def as_user(user):
        return {"old": True, "JOBYARD_NATS_URL": site.nats.url_of(user)}

    def node(user, script, *arguments):
        return site.start(
            released.folder / "examples/node" / script, *arguments, program=["node"], **as_user(user)
        )

    async def node_client(*arguments):
        client = node("words-client", "client.js", *arguments)
        assert await client.exit_code() == 0, client.output
        return json.loads(client.output)

    async def count_words():
        job = await node_client("enqueue", "count", '{"text": "one two three"}')
        assert await node_client("result", job) == {"words": 3}
        return job

    async def more_rounds(customer, count):
        wanted = len(printed(customer, "sent")) + count
        await until(lambda: len(printed(customer, "sent")) >= wanted or customer.popen.poll(), 60)
        assert customer.popen.poll() is None, customer.output

    old_services = await start_services(site, old=True)
    executor = site.start("executor", APP, "--slots", 8, probed=True, **as_user("depot-executor"))
    node_executor, node_subscriber = (
        node("words-executor", "jobs.js"),
        node("tally-subscriber", "subscriber.js"),
    )
    listener = site.script("listener", "ledger", "parcel", **as_user("ledger-subscriber"))
    await executor.ready()
    customers = [
        site.script("customer", **as_user("depot-client")),
        site.script(
            "customer",
            **as_user("depot-client"),
            CUSTOMER_DATABASE_URL=site.variables["JOBYARD_DATABASE_URL"],
        ),
        site.script(
            "customer", old=True, JOBYARD_URL=f"http://127.0.0.1:{site.port}", JOBYARD_TOKEN=site.token
        ),
    ]
    await until(lambda: _has_app(site, "words"))
    counted = [await count_words()]
    spanning = await site.reaching("running", args={"value": 7, "waits_until": "upgraded"})
    reading = await node_client("enqueue", "read_aloud", '{"text": "on", "pause": 600}')
    await site.wait(reading, "running")
    await asyncio.gather(*(more_rounds(each, 1) for each in customers))

    assert await site.start("migrate").exit_code() == 0
    await start_services(site, old=False)
    for service in old_services:
        service.signal(signal.SIGTERM)
    assert [await service.exit_code() for service in old_services] == [0, 0, 0]

    counted.append(await count_words())
    await node_client("cancel", reading)
    site.open_gate("upgraded")
    assert len((await site.wait(spanning, "completed", result=7))["history"]) == 1
    await site.wait(reading, "canceled")
    # The second of these rounds has met only the new services.
    await asyncio.gather(*(more_rounds(each, 2) for each in customers))
    site.open_gate("closing_time")
    assert [await customer.exit_code() for customer in customers] == [0, 0, 0]

    # Only the last count, because a bulk action that is interrupted counts just what it had left to do.
    assert [printed(customer, "canceled")[-1] for customer in customers] == ["3"] * 3

    steps = ("queued", "started", "completed")
    parcels = {f"{job} {step}" for each in customers for job in printed(each, "sent") for step in steps}
    await until(lambda: set(printed(listener, "heard")) == parcels)
    counts = {f"{job} count jobyard.job.{step}" for job in counted for step in steps}
    await until(lambda: set(node_subscriber.output.splitlines()) >= counts)

    # The release's executors and its subscriber can also start against the new services.
    for program in (executor, node_executor, listener):
        program.signal(signal.SIGTERM)
    assert (await executor.exit_code(), await node_executor.exit_code()) == (0, 0)
    site.start("executor", APP, **as_user("depot-executor"))
    node("words-executor", "jobs.js")
    listener = site.script("listener", "ledger", "parcel", **as_user("ledger-subscriber"))
    last, _ = await asyncio.gather(site.reaching("completed", type="parcel"), count_words())
    await until(lambda: f"{last} completed" in printed(listener, "heard"))
    assert "Violation" not in site.nats.log.read_text()

    # With the new users, the new subscriber goes on from where the old one has come meanwhile.
    listener.signal(signal.SIGTERM)
    await listener.exit_code()
    missed = await site.reaching("completed", type="parcel")
    await asyncio.to_thread(site.nats.stop)
    site.nats.config = users_for(*USERS)
    await asyncio.to_thread(site.nats.start)
    listener = site.script("listener", "ledger", "parcel", **as_user("ledger-subscriber") | {"old": False})
    await until(lambda: f"{missed} completed" in printed(listener, "heard"))
    heard = [each for each in printed(listener, "heard") if each != f"{last} completed"]
    assert heard == [f"{missed} {step}" for step in steps]


async def _has_app(site, name):
    return (await site.call("GET", f"/apps/{name}"))[0] == 200
