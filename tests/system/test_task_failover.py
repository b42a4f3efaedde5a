import signal
from datetime import timedelta
from itertools import pairwise

import pytest

from tests.support.waiting import until

TASKS = 5
EVERY = timedelta(milliseconds=100)


@pytest.mark.long
async def test_two_schedulers_killed_in_turn_never_double_or_drop_a_run(bare_yard):
    yard = bare_yard
    await yard.start_settings()
    await yard.start_api()
    schedulers = [await yard.process("scheduler").ready() for _ in range(2)]
    await yard.executor()
    await yard.ok("PATCH", "/apps/shop/settings", {"cycle": "50ms"})
    for number in range(TASKS):
        task = {"name": f"t{number}", "type": "count", "args": {"name": f"t{number}"}, "every": "100ms"}
        await yard.ok("POST", "/apps/shop/tasks", task)

    async def every_task_goes_on():
        for number in range(TASKS):
            await yard.marked(f"t{number}", len(yard.marks(f"t{number}")) + 2)

    for kill in range(4):
        await every_task_goes_on()
        schedulers[kill % 2].signal(signal.SIGKILL)
        await every_task_goes_on()
        schedulers[kill % 2] = await yard.process("scheduler").ready()
    for number in range(TASKS):
        await yard.ok("PATCH", f"/apps/shop/tasks/t{number}/settings", {"enabled": False})
    await until(lambda: yard.sql("SELECT count(*) = 0 FROM jobyard.live_jobs"))

    connection = await yard.connect()
    for name in (f"t{number}" for number in range(TASKS)):
        runs = await connection.fetch("SELECT * FROM jobyard.jobs WHERE task = $1 ORDER BY id", name)
        assert all(later["run_at"] == earlier["finished_at"] + EVERY for earlier, later in pairwise(runs))
        assert yard.marks(name) == [str(run["id"]) for run in runs if run["state"] == "completed"]
        due = await yard.events(f"jobyard.events.shop.task.{name}.due")
        assert [event["data"]["job"] for event in due] == [run["id"] for run in runs]
