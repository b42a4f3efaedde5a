import json

from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.jobs import Accepted
from tests.support import shop

ECHO = {"app": "shop", "type": "echo"}


async def test_a_job_gets_its_starter_from_its_stored_parent_whatever_its_sender_says(world):
    _, office = await world.with_task()
    server, ada = await world.puppet(), await world.ok("POST", "/tokens", {"name": "ada", "role": "user"})

    async def started_by_ada(job):
        return (await world.ok("POST", "/jobs", job, token=ada["token"]))["id"]

    async def by_nats(parent):
        origin = {"caller": "http:admin", "started_by": "http:admin", "parent": parent}
        request = encode({"origin": origin, "key": str(parent), "jobs": [ECHO]})
        return (await world.bus.request(subjects.client("shop", "enqueue"), request, Accepted)).ids[0]

    async def by_sql(parent):
        answer = await world.sql("SELECT jobyard.try_enqueue($1, $2)", json.dumps([ECHO]), parent)
        return json.loads(answer)["value"]["ids"][0]

    ended, running, unstarted = [await started_by_ada(ECHO) for _ in range(3)]
    report = {"app": "office", "type": "report", "args": {"a": 1}}
    ended_elsewhere, running_elsewhere = [await started_by_ada(report) for _ in range(2)]
    for each in (server, office):
        await each.run()
        await each.take()
    for enqueue, sender in ((by_nats, shop.app.name), (by_sql, await world.sql("SELECT session_user"))):
        for parent in (running, ended, running_elsewhere):
            assert await world.facts([await enqueue(parent)], "started_by", "parent") == [("ada", parent)]
        for parent in (unstarted, ended_elsewhere, 10**9):
            assert await world.facts([await enqueue(parent)], "started_by", "parent") == [(sender, None)]
