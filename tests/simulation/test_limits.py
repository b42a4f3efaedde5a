"""Shared limits, back-offs, tenants' terms, the quota and debouncing, one case at a time."""

import json
from datetime import timedelta

import asyncpg
import pytest

from jobyard import App, Context, Full, Invalid
from jobyard.durations import Duration
from jobyard.errors import Conflict
from tests.simulation.memory import check_memory, check_nothing_is_left
from tests.simulation.world import World


async def handler(ctx: Context, n: int = 0, host: str | int = "usual") -> None: ...


app = App("saas")
seats = app.limit("seats", concurrency=2, per_tenant=True)
hosts = app.limit("hosts", concurrency=1, key_field="host")
crm = app.limit("crm", rate="10/10s", per_tenant=True)
for name, limit in {
    "export": seats,
    "render": seats,
    "crawl": [hosts, seats],
    "sync": crm,
    "push": crm,
}.items():
    app.job(name=name, limit=limit)(handler)
app.job(name="reindex")(handler)

EDIT = {"type": "reindex", "unique": "doc", "debounce": "5s"}


class Saas(World):
    async def enqueue(self, type, tenant=None, times=1, **options):
        return await self.ask(self.new_enqueue(*[{"type": type, "tenant": tenant, **options}] * times))

    async def edit(self, n, **options):
        [job_id] = await self.enqueue(**EDIT | options, args={"n": n})
        return job_id

    async def starts(self, after=0):
        """The leases that begin, a moment after so many seconds."""
        await self.pass_time(timedelta(seconds=after, milliseconds=1))
        before = set(self.server.held)
        for most in (None, 0):
            self.deliver(self.server.offer(most))
            await self.settle()
        await check_memory(self.connection, self.owner.state)
        return [lease for token, lease in self.server.held.items() if token not in before]

    async def tenants_that_start(self, after=0):
        return sorted(lease.tenant for lease in await self.starts(after))

    async def edits_that_start(self, after=0):
        return [json.loads(bytes(lease.args))["n"] for lease in await self.starts(after)]

    def end_all(self):
        for lease in self.server.running:
            self.server.end(lease)

    def back_off(self, lease, seconds):
        self.server.end(lease, "snooze", delay=Duration(seconds=seconds), hold_limit=True)


@pytest.fixture
async def saas(simulated_database):
    async with Saas(simulated_database) as world:
        await world.declare(app)
        world.server = world.add_server()
        yield world


async def test_types_share_a_tenants_places_and_one_tenant_can_have_more(saas):
    await saas.override("limit", "seats", "large", concurrency=3)
    for type in ("export", "render"):
        for tenant in ("small", "large"):
            await saas.enqueue(type, tenant, times=3)
    assert await saas.tenants_that_start() == ["large"] * 3 + ["small"] * 2
    saas.server.end(next(lease for lease in saas.server.running if lease.tenant == "small"))
    assert await saas.tenants_that_start() == ["small"]
    await saas.override("limit", "seats", "large", concurrency=None)
    saas.end_all()
    assert await saas.tenants_that_start() == ["large"] * 2 + ["small"] * 2


async def test_each_value_of_the_key_field_has_a_limit_to_itself_within_the_other_limits(saas):
    for tenant, args in enumerate(({}, {"n": 1}, {"host": 7}, {"host": "7"})):
        await saas.enqueue("crawl", str(tenant), args=args)
    for host in "xyz":
        await saas.enqueue("crawl", "busy", args={"host": host})
    assert await saas.tenants_that_start() == ["0", "2", "busy", "busy"]
    saas.end_all()
    assert await saas.tenants_that_start() == ["1", "3", "busy"]


async def test_a_tenants_own_rate_may_have_another_period_and_outlasts_its_scheduler(saas):
    await saas.override("limit", "crm", "slow", rate="1/1m")
    await saas.enqueue("sync", "slow", times=2)
    assert await saas.tenants_that_start() == ["slow"]
    await saas.change_owner()
    assert await saas.tenants_that_start(after=59) == []
    assert await saas.tenants_that_start(after=2) == ["slow"]


async def test_a_new_owner_loads_a_long_periods_starts_in_slices_and_lets_none_through_early(saas):
    await saas.override("limit", "crm", rate="20/1 day")
    for _ in range(20):
        await saas.enqueue("sync", "acme")
        assert await saas.tenants_that_start(after=1) == ["acme"]
    await saas.enqueue("sync", "acme")
    await saas.change_owner()
    await saas.settle()
    [window] = saas.owner.state.gates.windows.values()
    assert window.total == 20 and len(window.starts) <= 2
    assert await saas.starts(after=86_400 - 20) == []
    assert await saas.tenants_that_start(after=21) == ["acme"]


async def test_terms_that_would_have_no_effect_are_refused(saas):
    with pytest.raises(Invalid, match="turn on per_tenant"):
        await saas.override("limit", "hosts", "acme", concurrency=5)
    with pytest.raises(Invalid, match="priority: this holds for all tenants"):
        await saas.override("type", "export", "acme", priority=1)
    with pytest.raises(Invalid, match="the type crawl is under the limit hosts"):
        await saas.override("limit", "hosts", key_field="hots")


async def test_a_back_off_holds_one_tenants_jobs_is_only_lengthened_and_ends_evenly(saas):
    await saas.enqueue("sync", "acme", times=3)
    for lease, seconds in zip(await saas.starts(), (20, 30, 5), strict=True):
        saas.back_off(lease, seconds)
    await saas.enqueue("push", "acme", times=9)
    await saas.enqueue("push", "globex")
    assert await saas.tenants_that_start() == ["globex"]
    await saas.change_owner()
    assert await saas.starts(after=29.9) == []
    counts = [len(await saas.starts(after=0.51 if step else 0.1)) for step in range(8)]
    assert counts == [1, 0] * 4


async def test_a_type_without_limits_backs_off_by_itself_until_an_operator_ends_that(saas):
    await saas.enqueue("reindex")
    saas.back_off(*await saas.starts(), 3600)
    held = await saas.enqueue("reindex", times=2)
    await saas.enqueue("export")
    assert [lease.type for lease in await saas.starts()] == ["export"]
    await saas.ask(saas.new_command("act", verb="end_back_off", job_id=held[0]))
    assert [lease.job_id for lease in await saas.starts()] == held
    with pytest.raises(Conflict, match="under no back-off"):
        await saas.ask(saas.new_command("act", verb="end_back_off", job_id=held[0]))


async def test_the_quota_counts_the_jobs_from_before_it_and_refuses_a_batch_whole(saas):
    await saas.enqueue("export", "acme", times=3)
    await saas.override("app", "saas", tenant_max_waiting=4)
    with pytest.raises(Full, match="more than 4 waiting jobs"):
        await saas.enqueue("export", "acme", times=2)
    await saas.enqueue("export", "acme")
    await saas.enqueue("export", "globex", times=4)
    await saas.enqueue("export", None, times=5)
    await saas.starts()
    await saas.enqueue("export", "acme", times=2)
    await saas.override("app", "saas", "acme", tenant_max_waiting=5)
    await saas.enqueue("export", "acme")
    with pytest.raises(Full, match="more than 5 waiting jobs"):
        await saas.enqueue("export", "acme")


async def test_the_quota_refuses_no_resend_duplicate_retry_or_snooze(saas):
    await saas.enqueue("reindex", "acme", times=2)
    failing, snoozing = await saas.starts()
    await saas.override("app", "saas", tenant_max_waiting=1)
    job = EDIT | {"tenant": "acme", "idempotency_key": "once"}
    first = await saas.ask(request := saas.new_enqueue(job))
    assert await saas.ask(request) == await saas.ask(saas.new_enqueue(job)) == first
    assert [await saas.edit(2, tenant="acme")] == first
    assert [await saas.enqueue_by_sql(saas.connection, **EDIT, tenant="acme")] == first
    saas.server.end(failing, "fail")
    saas.server.end(snoozing, "snooze", delay=Duration(seconds=1))
    await saas.starts()
    await saas.ask(saas.new_command("act", verb="retry", job_id=failing.job_id))
    assert len(await saas.starts(after=5)) == 3


async def test_a_transaction_counts_its_own_jobs_toward_the_quota(saas):
    await saas.override("app", "saas", "acme", tenant_max_waiting=3)
    await saas.enqueue("export", "acme")
    with pytest.raises(asyncpg.PostgresError, match="more than 3 waiting jobs") as refusal:
        async with saas.connection.transaction():
            for stored in range(3):  # noqa: B007
                await saas.enqueue_by_sql(saas.connection, "export", tenant="acme")
    assert (stored, refusal.value.sqlstate) == (2, "JY429")


async def test_a_debounced_job_starts_after_the_latest_edit_or_at_its_max_delay(saas):
    first = await saas.edit(1)
    assert await saas.starts(after=4) == []
    assert await saas.edit(2) == first
    assert await saas.starts(after=4.9) == []
    assert await saas.edits_that_start(after=0.1) == [2]
    saas.end_all()
    started = []
    for n in (3, 4, 5):
        await saas.edit(n, max_delay="12s")
        started.append(await saas.edits_that_start(after=4))
    assert started == [[], [], [5]]


@pytest.mark.parametrize("outcome", ["completed", "fail"])
async def test_edits_during_a_run_make_one_successor_that_never_overlaps_it(saas, outcome):
    first = await saas.edit(1)
    [running] = await saas.starts(after=5)
    assert first != await saas.edit(2) == await saas.edit(3)
    assert await saas.starts(after=10) == []
    saas.server.end(running, outcome)
    assert await saas.edits_that_start() == [3]


async def test_a_repeated_edit_does_not_bring_back_its_old_arguments(saas):
    await saas.edit(1, idempotency_key="first")
    await saas.edit(2)
    await saas.edit(1, idempotency_key="first")
    assert await saas.edits_that_start(after=5) == [2]


@pytest.mark.parametrize("has_ended", [False, True])
async def test_an_edit_is_seen_though_the_job_that_it_joined_ran_before_its_commit(
    saas, simulated_database, has_ended
):
    first = await saas.edit(1)
    caller = await asyncpg.connect(simulated_database.url)
    async with caller.transaction():
        assert await saas.enqueue_by_sql(caller, **EDIT, args={"n": 2}) == first
        assert await saas.edits_that_start(after=5) == [1]
        if has_ended:
            saas.end_all()
            await saas.starts()
    await caller.close()
    await saas.starts()
    saas.end_all()
    assert await saas.edits_that_start(after=5) == [2]


async def test_tenants_and_keys_leave_nothing_behind_whether_their_jobs_ran_or_were_canceled(saas):
    await saas.override("app", "saas", tenant_max_waiting=10)
    await saas.pause("tenant", "paused")
    canceled = await saas.enqueue("export", "paused") + await saas.enqueue("export", "late", delay="9 days")
    for tenant in "abc":
        await saas.enqueue("crawl", tenant, args={"host": tenant})
        await saas.enqueue("sync", tenant)
    for lease in await saas.starts():
        saas.back_off(lease, 1)
    await saas.starts()
    assert len(await saas.starts(after=1)) == 6
    saas.end_all()
    await saas.ask(saas.new_command("act_in_bulk", verb="cancel", job_ids=canceled, chosen_at=saas.now))
    await check_nothing_is_left(saas)
