"""An idempotency key holds within its caller, app, type and tenant, by every route."""

import json

import pytest

from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin
from tests.support import shop
from tests.support.waiting import until

KEY, HEADER = "invoice-1001", {"Idempotency-Key": "invoice-1001"}
SCOPES = [("echo", "acme"), ("echo", "glöbex 🎉"), ("where", "acme"), ("echo", None)]


def job_of(type, tenant, **options):
    return {"app": "shop", "type": type, "tenant": tenant, **options}


async def batch(yard, jobs, **options):
    return await yard.call("POST", "/jobs/batch", {"jobs": jobs}, headers=HEADER, **options)


async def test_a_key_holds_within_its_type_and_tenant_by_every_route(yard):
    conn, origin = await yard.connect(), Origin(caller="nats:other", started_by="nats:other")
    large = [{"args": {"value": "x" * 250_000}, "type": "echo"}] * 4

    async def by_python(job, **options):
        keyed = shop.app.types[job["type"]].options(tenant=job["tenant"], idempotency_key=KEY, **options)
        return (await keyed.enqueue()).id

    async def by_request_key(job):
        request = encode(Enqueue(origin=origin, key=KEY, jobs=[decode(json.dumps(job), NewJob)]))
        return (await yard.bus.request(subjects.scheduler("shop", "enqueue"), request, Accepted)).ids[0]

    async def by_http(job, path="/jobs", headers=None):
        answer = await yard.ok("POST", path, job, headers=headers)
        return answer.get("id") or answer["ids"][0]

    def by_large_batch(job):
        jobs = [job | {"idempotency_key": "large"}, *(job | each for each in large)]
        return by_http({"jobs": jobs}, "/jobs/batch")

    def by_sql(job):
        return conn.fetchval(
            "SELECT (jobyard.enqueue_many($1))[1]", json.dumps([job | {"idempotency_key": "s"}])
        )

    routes = [
        by_python,
        by_request_key,
        by_sql,
        by_large_batch,
        lambda job: by_python(job, conn=conn),
        lambda job: by_http(job, headers=HEADER),
        lambda job: by_http(job | {"idempotency_key": "option"}),
        lambda job: by_http({"jobs": [job, job]}, "/jobs/batch", HEADER),
    ]

    async def send_all():
        return [await route(job_of(*scope)) for route in routes for scope in SCOPES]

    # What comes by SQL is repeated once while it is not admitted, and once after.
    async with conn.transaction():
        ids = await send_all()
        assert await send_all() == ids
    await until(lambda: yard.sql("SELECT count(*) = 0 FROM jobyard.inbox"))
    assert await send_all() == ids
    assert len(set(ids)) == len(ids)
    assert await yard.facts(ids, "type", "tenant", "state") == [(*each, "waiting") for each in SCOPES] * len(
        routes
    )


@pytest.mark.parametrize("size", [10, 250_000], ids=["one message", "the inbox"])
async def test_a_batchs_key_never_answers_with_the_jobs_of_other_tenants_or_apps(yard, size):
    await yard.with_task()
    acme, globex, initech = (
        job_of("echo", each, args={"value": "x" * size}) for each in ("acme", "globex", "initech")
    )
    first = await batch(yard, [acme, acme, globex, globex])
    for changed in ([acme, acme, initech, initech], [globex, globex, acme, acme], [globex, globex]):
        status, problem = await batch(yard, changed)
        assert (status, "a key of its own" in problem["detail"]) == (422, True)
    for apart in (
        [initech] * 4,
        [{"app": "office", "type": "report", "args": {"a": 1}, "tenant": "acme"}] * 4,
    ):
        status, answer = await batch(yard, apart)
        assert (status, set(answer["ids"]) & set(first[1]["ids"])) == (201, set())
    assert await batch(yard, [acme, acme, globex, globex]) == first
    assert await yard.sql("SELECT count(*) FROM jobyard.all_jobs WHERE app = 'shop'") == 8


async def test_a_tokens_name_that_passes_to_another_tenant_does_not_take_its_keys_along(yard):
    ids, job = [], {"app": "shop", "type": "echo", "idempotency_key": KEY}
    for tenant in ("acme", "globex"):
        made = await yard.ok("POST", "/tokens", {"name": "portal", "role": "user", "tenants": [tenant]})
        for sent in (job, job | {"tenant": tenant}):
            ids += (await batch(yard, [sent], token=made["token"]))[1]["ids"]
        if tenant == "globex":
            assert (await batch(yard, [job | {"tenant": "acme"}], token=made["token"]))[0] == 404
        await yard.ok("DELETE", "/tokens/portal")
    assert (len(set(ids)), await yard.facts(ids, "tenant")) == (2, ["acme", "acme", "globex", "globex"])
