"""What a turn stores is what it decided, whatever the next turn or another writer does before it commits."""

from datetime import timedelta

from jobyard import App
from tests.simulation.app import handler


async def test_a_turn_stores_nothing_of_a_task_that_the_next_turn_has_decided(world):
    app = App("office")
    app.task(name="payroll", every="1h")(handler)
    await world.declare(app)
    await world.change_owner()
    server = world.add_server()
    world.deliver(server.offer())
    await world.settle()
    server.end(*server.running)
    world.deliver(server.offer())
    await world.owner.decide()
    await world.pass_time(timedelta(minutes=61))
    await world.owner.decide()
    world.owner.decided.fate = "fails"
    await world.settle()
    runs = await world.connection.fetch("SELECT state FROM jobyard.jobs WHERE task = 'payroll' ORDER BY id")
    assert [run["state"] for run in runs] == ["completed", "waiting"]


async def test_a_job_that_gets_a_later_deadline_is_not_aborted_for_the_one_in_its_row(world):
    def enqueue():
        deadline = world.now + timedelta(minutes=1)
        return world.new_enqueue({"type": "echo", "unique": "u", "debounce": "10s", "deadline": deadline})

    [job] = await world.ask(enqueue())
    await world.pass_time("2m")
    world.deliver(enqueue())
    assert await world.ask(world.new_command("abort_overdue")) == []
    await world.wait(job, "waiting", reason="debounce")


async def test_a_job_starts_once_however_often_a_turn_has_left_it_as_it_was(world):
    [job] = await world.ask(world.new_enqueue({"type": "echo"}))
    # The new owner reads the job's bucket only when a server asks.
    await world.change_owner()
    server = world.add_server()
    for _ in range(2):
        world.deliver(world.new_command("act", verb="start", job_id=job))
    world.deliver(server.offer())
    await world.settle()
    assert [lease.job_id for lease in server.running] == [job]
    server.end(*server.running)
    world.deliver(server.offer())
    await world.settle()
    assert not server.running
    await world.wait(job, "completed", attempt=1)
