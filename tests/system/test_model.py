"""Random steps against real services, each checked against a model of what may run when.

`MODEL_SEEDS=100-129` or `MODEL_SEEDS=7` chooses other seeds, and `MODEL_STEPS` their length. A seed fixes
the test's choices but not the races between servers, so a failure also prints every step that led to it.
"""

import os

import pytest

from tests.system.model import actions, enqueues, tuning, work
from tests.system.model.wind_down import wind_down
from tests.system.model.world import World

STEPS = int(os.environ.get("MODEL_STEPS", "200"))
WEIGHTS = {
    enqueues.enqueue: 16,
    work.claim: 10,
    work.claim_all: 12,
    work.finish: 24,
    work.lose_a_server: 3,
    work.report_late: 2,
    work.restart_a_scheduler: 2,
    actions.act_on_a_job: 18,
    actions.act_in_bulk: 5,
    tuning.change_a_setting: 6,
    tuning.change_a_lanes_rate: 2,
    tuning.pause_or_resume: 4,
}


def seeds():
    first, _, last = os.environ.get("MODEL_SEEDS", "1-4").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("seed", seeds())
@pytest.mark.long
async def test_random_steps_break_no_order_limit_or_dependency_and_strand_no_job(yard, seed):
    # Puppets send no heartbeats, and none may be lost unless a step says so.
    await yard.shorten_lease(3600)
    world = World(yard, seed)
    await world.open()
    try:
        for step in world.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
            await step(world)
            await world.agree()
        await wind_down(world)
    except BaseException:
        print(f"MODEL_SEEDS={seed} failed after these steps:", *world.steps, sep="\n")
        raise
