"""A request that an API of 0.1.0 has passed on may reach a new scheduler, and be sent again to a new API."""

from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.jobs import Accepted
from jobyard_overview.calls import digest


async def test_a_batch_that_both_apis_pass_on_is_stored_once(yard):
    jobs = [{"app": "shop", "type": "echo", "tenant": tenant} for tenant in ("acme", "globex")]

    async def by_the_new_api(key):
        return (await yard.ok("POST", "/jobs/batch", {"jobs": jobs}, headers={"Idempotency-Key": key}))["ids"]

    async def by_the_old_api(key):
        caller = await yard.sql("SELECT caller FROM jobyard.receipts WHERE app = 'shop'")
        origin = {"caller": caller, "started_by": caller}
        request = {"origin": origin, "key": digest("POST", "/api/v1/jobs/batch", key), "jobs": jobs}
        return (await yard.bus.request(subjects.scheduler("shop", "enqueue"), encode(request), Accepted)).ids

    assert await by_the_new_api("first") == await by_the_old_api("first")
    assert await by_the_old_api("second") == await by_the_new_api("second")
    assert (await yard.get("/jobs/count", app="shop"))["count"] == 4
