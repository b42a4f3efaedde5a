from collections import Counter

from tests.support import shop, workshop
from tests.support.waiting import until

IS_ANY_RESERVED = "SELECT EXISTS (SELECT FROM jobyard.reservations)"


async def test_quick_jobs_are_held_ahead_and_each_runs_once_in_order_with_all_its_events(yard):
    await yard.sql("CREATE TABLE public.reserved AS TABLE jobyard.reservations")
    await yard.sql(
        "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN INSERT INTO public.reserved SELECT new.*; RETURN new; END'"
    )
    await yard.sql(
        "CREATE TRIGGER keep AFTER INSERT ON jobyard.reservations FOR EACH ROW EXECUTE FUNCTION keep()"
    )
    jobs = [await shop.count.enqueue("quick") for _ in range(300)]
    await yard.executor("--slots", 1)
    last = await yard.wait(jobs[-1], "completed", attempt=1)
    assert yard.marks("quick") == [str(job.id) for job in jobs]
    assert await yard.sql("SELECT count(*) FROM public.reserved")
    assert not await yard.sql(IS_ANY_RESERVED)
    assert last["created_at"] <= last["started_at"] <= last["finished_at"]
    names = Counter(event["type"] for event in await yard.events())
    assert [names[f"jobyard.job.{name}"] for name in ("queued", "started", "completed")] == [300] * 3


async def test_jobs_behind_one_that_turns_out_long_are_handed_back_with_no_trace(yard):
    await shop.app.enqueue_many(shop.count.prepare("quick") for _ in range(100))
    long, behind = await shop.hold.enqueue("long"), await shop.echo.enqueue()
    await yard.executor("--slots", 1)
    await yard.wait(long, "running")
    lease = await (await yard.puppet()).take()
    assert (lease.job_id, lease.attempt) == (behind.id, 1)
    assert await yard.event_names(behind) == ["queued", "started"]
    yard.release("long")
    await yard.wait(long, "completed")
    await until(lambda: yard.sql(f"SELECT NOT ({IS_ANY_RESERVED})"))


async def test_a_back_off_also_holds_the_jobs_that_its_executor_has_ahead(yard):
    await yard.register(workshop.app)
    kinds = [*[[]] * 100, ["brief"], *[[]] * 100]
    await workshop.app.enqueue_many(map(workshop.raise_in_group.prepare, kinds))
    await workshop.start(yard, "--slots", 1)
    await until(lambda: yard.sql(f"SELECT count(*) > 0 AND NOT ({IS_ANY_RESERVED}) FROM jobyard.back_offs"))
    assert await yard.sql("SELECT count(*) FROM jobyard.jobs WHERE state = 'completed'") == 100


async def test_a_job_does_not_inherit_the_context_variables_of_the_job_before_it(yard):
    await yard.register(workshop.app)
    await workshop.app.enqueue_many(workshop.set_customer.prepare() for _ in range(200))
    await workshop.start(yard, "--slots", 1)
    await until(lambda: len(yard.marks("customers")) == 200)
    assert set(yard.marks("customers")) == {"from the lifespan"}
