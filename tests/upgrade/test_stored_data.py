"""A folder that `jobyard dev` of 0.1.0 has written is opened by the current one."""

import asyncio
import signal
import zlib
from contextlib import suppress

import asyncpg

from jobyard.client.addresses import read_env_file
from tests.support.waiting import until
from tests.upgrade import depot
from tests.upgrade.cases import CASES, Stage
from tests.upgrade.installation import APP, Installation
from tests.upgrade.views import differences, everything

REASONS = {
    "waiting": "scheduled retry dependency queue blocked unknown paused rate_limit concurrency_limit"
    " no_server no_slot",
    "running": "None",
    "completed": "None",
    "failed": "error arguments lost",
    "timed_out": "timeout deadline run_timeout",
    "canceled": "canceled deleted",
    "skipped": "not_open duplicate dependency manual overlap disabled",
}
# The first keys of the advisory locks of 0.1.0.
TURN_LOCK, RELAY_LOCK = 0x4A590001, 0x4A590002


class Cases:
    def __init__(self, site):
        self._waiting = {case(site): Stage.WORKING for case in CASES}

    async def reach(self, stage):
        """Runs the cases that wait for this stage, until each waits for a later one or has ended."""

        async def go_on(case):
            self._waiting[case] = await anext(case, None)

        async with asyncio.TaskGroup() as tasks:
            for case in [case for case, awaited in self._waiting.items() if awaited == stage]:
                tasks.create_task(go_on(case))


async def start_dev(site, old):
    dev = site.start("dev", "--data-dir", site.folder / ".jobyard", "--port", site.port, old=old)
    site.push_async_callback(stop, dev)
    await until(lambda: "Jobyard is ready" in dev.output or dev.popen.poll() is not None, 90)
    site.variables |= read_env_file(site.folder / ".jobyard/env")
    site.token = site.token or site.variables["JOBYARD_TOKEN"]
    return dev


async def stop(dev):
    dev.signal(signal.SIGINT)
    assert await dev.exit_code() == 0


async def hold(site, lock):
    """Until PostgreSQL stops. The session stays busy, because services end an idle one that has a lock."""
    connection = await site.connect()
    await connection.execute("SELECT pg_advisory_lock($1, $2)", lock, zlib.crc32(b"depot") >> 1)

    async def stay_busy():
        with suppress(asyncpg.PostgresError, asyncpg.InterfaceError):
            await connection.execute("SELECT pg_sleep(600)")

    site.callback(asyncio.create_task(stay_busy()).cancel)


async def test_what_the_release_stored_opens_whole_and_finishes_its_work(released, tmp_path):
    async with Installation(tmp_path, released) as site:
        cases, dev = Cases(site), await start_dev(site, old=True)
        executor, site.old_slow_executor = [
            site.start("executor", APP, *options, "--types", ",".join(types), old=True, probed=True)
            for options, types in (
                (("--name", "old", "--slots", 50), depot.app.types.keys() - depot.SLOW_TYPES),
                (("--name", "old-slow", "--slots", 2), depot.SLOW_TYPES),
            )
        ]
        await asyncio.gather(executor.ready(), site.old_slow_executor.ready())
        await cases.reach(Stage.WORKING)
        executor.popen.kill()
        await cases.reach(Stage.CRASHED)
        await hold(site, RELAY_LOCK)
        await cases.reach(Stage.NOT_PUBLISHING)
        await hold(site, TURN_LOCK)
        before = await everything(site)
        await cases.reach(Stage.NOT_ADMITTING)

        jobs = [job for job in before.values() if "uuid" in job]
        assert {f"{job['state']} {job['reason']}" for job in jobs} == {
            f"{state} {reason}" for state, reasons in REASONS.items() for reason in reasons.split()
        }
        left_over = """SELECT (SELECT count(*) FROM jobyard.migrations),
            EXISTS (SELECT FROM jobyard.inbox), EXISTS (SELECT FROM jobyard.outbox WHERE app = 'depot')"""
        assert tuple(await (await site.connect()).fetchrow(left_over)) == (4, True, True)
        await stop(dev)

        await start_dev(site, old=False)
        assert list(differences(before, await everything(site))) == []

        async def are_waiting_jobs_counted():
            listed = (await site.get("/jobs", app="depot", state="waiting", limit=1000))["items"]
            return (await site.get("/overview", app="depot"))["counts"]["waiting"] == len(listed) > 20

        await until(are_waiting_jobs_counted)
        await site.start("executor", APP, "--name", "new", "--slots", 50, probed=True).ready()
        await cases.reach(Stage.UPGRADED)
