import pytest

from jobyard.messages import subjects
from jobyard.messages.codec import decode
from jobyard.messages.leases import Offer
from tests.support import shop
from tests.support.waiting import until

SLOTS = 8


@pytest.mark.parametrize("large", ["logs", "results"])
async def test_an_executor_takes_no_work_while_what_it_has_to_report_backs_up(yard, large):
    if large == "logs":
        await shop.app.enqueue_many([shop.chatter.prepare(lines=9, size=50_000)] * 40)
    else:
        await shop.app.enqueue_many([shop.fill_result.prepare(size=250_000)] * 60)
    unstored = []

    async def count(message):
        offer = decode(message.data, Offer)
        unstored.append(len(offer.held) + len(offer.outcomes))

    await yard.bus.listen(subjects.scheduler("shop", "offer"), count)
    await yard.executor("--slots", SLOTS)
    await until(lambda: yard.sql("SELECT bool_and(state = 'completed') FROM jobyard.jobs"))
    assert max(unstored) == SLOTS
