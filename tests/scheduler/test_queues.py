from datetime import datetime, timedelta
from itertools import pairwise

from tests.support import shop

LEDGER, MAIL = "/apps/shop/queues/ledger", "/apps/shop/queues/mail"
time = datetime.fromisoformat


def ids(jobs):
    return [job.id for job in jobs]


async def test_the_key_comes_with_the_job_or_from_its_argument_by_every_route(yard):
    body = {"app": "shop", "type": "post", "args": {"account": 7}}
    jobs = [
        (await shop.post.enqueue(7)).id,
        await yard.sql("""SELECT jobyard.enqueue('shop', 'post', '{"account": 7}')"""),
        (await yard.ok("POST", "/jobs", body))["id"],
        (await shop.echo.options(queue=shop.ledger, key=7).enqueue()).id,
    ]
    assert await yard.facts(jobs, "queue", "key") == [("ledger", "7")] * 4
    assert (await yard.get(f"{LEDGER}/lanes"))["items"] == [
        {
            "tenant": None,
            "key": "7",
            "status": "waiting",
            "length": 4,
            "first_job": jobs[0],
            "rate_limit": None,
            "own_rate_limit": None,
            "revision": 0,
        }
    ]
    await yard.override("types/post", queue="mail")
    assert await (await yard.puppet()).drain() == jobs
    assert await yard.facts(jobs, "queue") == ["ledger"] * 4


async def test_a_rate_limit_spaces_a_lanes_starts_and_keeps_its_order(yard):
    await yard.override("queues/mail", rate_limit=12_000)
    await yard.override("types/send", attempts=2, backoff=0)
    jobs, server = [await shop.send.enqueue() for _ in range(3)], await yard.puppet()
    order = [(await server.run(kind)).job_id for kind in ("completed", "error", "completed", "completed")]
    assert order == ids([jobs[0], jobs[1], jobs[1], jobs[2]])
    starts = [time(past["started_at"]) for history in await yard.facts(jobs, "history") for past in history]
    assert min(later - earlier for earlier, later in pairwise(starts)) >= timedelta(milliseconds=300)
