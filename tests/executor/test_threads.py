import psutil

from tests.support import bank
from tests.support.waiting import until


async def start(yard):
    await yard.register(bank.app)
    return await yard.executor("--slots", 4, target="tests.support.bank:app")


async def test_threads_that_await_jobs_leave_threads_for_those_jobs(yard):
    await start(yard)
    job = await bank.settle.enqueue()
    await yard.marked("settle", bank.THREADS)
    assert await (await bank.book.enqueue()).result(30) == 1
    assert len(yard.marks("settle")) == bank.THREADS
    yard.release("settle")
    assert await job.result(30) == bank.THREADS + 2


async def test_a_plain_handlers_threads_speak_for_it_and_never_for_the_next_job(yard):
    executor = await start(yard)
    first = await bank.leave_threads.options(tenant="acme").enqueue()
    process = await first.result(30)
    second = await bank.use_threads.options(tenant="globex").enqueue()
    await yard.marked("spoken", 3)
    yard.release("left")
    await yard.marked("spoken", 5)
    yard.release("use_threads")
    assert await second.result(30) == process
    bookings = [await yard.job(job["id"]) for job in (await yard.get("/jobs", type="book"))["items"]]
    assert {job["args"]["text"]: (job["tenant"], job["parent"]) for job in bookings} == {
        "first pool": ("acme", first.id),
        "left thread": (None, None),
        "left work": (None, None),
        "second pool": ("globex", second.id),
        "thread": ("globex", second.id),
    }
    for job, messages in ((first, ["first pool"]), (second, ["second pool", "thread"])):
        assert [line["message"] for line in (await yard.get(f"/jobs/{job.id}/log"))["items"]] == messages
    assert "left thread" not in executor.output


async def test_a_plain_handler_that_has_returned_completes_though_a_cancel_overtakes_its_result(yard):
    await start(yard)
    job = await bank.statement.enqueue(260_000)
    [process] = await yard.marked("statement")
    await bank.block_loop.enqueue()
    await yard.marked("block_loop")
    yard.release("statement")
    await yard.marked("returning")
    # It next sleeps when its socket has taken all that it can.
    await until(lambda: psutil.Process(int(process)).status() == psutil.STATUS_SLEEPING)
    await job.cancel()
    yard.release("block_loop")
    assert len(await job.result(30)) == 260_000


async def test_what_a_coroutine_gives_to_a_pool_of_its_own_belongs_to_its_job(yard):
    await yard.register(bank.app)
    executor = await yard.executor("--slots", 1, target="tests.support.bank:app")
    job = await bank.use_own_pool.options(tenant="acme").enqueue()
    await yard.marked("own_pool")
    await yard.act("cancel", job)
    assert (await yard.job(job))["state"] == "running"
    yard.release("own_pool")
    await yard.wait(job, "canceled")
    bookings = (await yard.get("/jobs", type="book"))["items"]
    assert [(each["tenant"], each["parent"]) for each in bookings] == [("acme", job.id)] * 2
    assert [line["message"] for line in (await yard.get(f"/jobs/{job.id}/log"))["items"]] == ["own pool"]
    assert "own pool" not in executor.output
