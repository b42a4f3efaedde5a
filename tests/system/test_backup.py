import subprocess

import pytest

from jobyard_cli.dev.nats import LocalNats
from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_cli.dev.programs import find_postgres
from tests.support import shop
from tests.support.waiting import until
from tests.support.yard import Yard


def run(program, *arguments):
    subprocess.run([find_postgres().with_name(program), *arguments], check=True)


@pytest.fixture
def empty_servers(tmp_path):
    with LocalPostgres(tmp_path / "new-postgres") as postgres, LocalNats(tmp_path / "new-nats") as nats:
        yield postgres.url, nats


async def test_a_backup_restored_into_an_empty_installation_carries_on(
    empty_servers, database_url, tmp_path, monkeypatch
):
    backup = tmp_path / "jobyard.dump"
    with LocalNats(tmp_path / "nats") as nats:
        async with Yard(database_url, nats, tmp_path, monkeypatch) as old:
            await old.start_services()
            token = (await old.ok("POST", "/tokens", {"name": "ops", "role": "operator"}))["token"]
            await old.override("types/add", attempts=4)
            once = shop.echo.options(idempotency_key="order-1")
            done, server = await once.enqueue(), await old.puppet()
            await server.run()
            running = await shop.add.enqueue(1)
            await server.take()
            dependent = await shop.add.options(depends_on=[running], unique="report").enqueue(2)
            lane = [await shop.count.options(queue="mail").enqueue("lane") for _ in range(3)]
            await old.ok("POST", "/apps/shop/tasks", {"name": "often", "type": "echo", "every": "0"})
            await old.events()
            nats.kill()
            await old.scheduler.stop()
            in_inbox = await old.sql("SELECT jobyard.enqueue('shop', 'echo')")
            run("pg_dump", "--format=custom", "--schema=jobyard", f"--file={backup}", database_url)

    new_url, new_nats = empty_servers
    run("pg_restore", "--no-owner", "--single-transaction", f"--dbname={new_url}", backup)
    async with Yard(new_url, new_nats, tmp_path, monkeypatch) as new:
        assert await new.command("migrate") == (0, "The schema is up to date.\n")
        await new.start_services()
        await new.shorten_lease(2)
        await new.executor()

        assert await dependent.result(30) == 3
        history = (await new.job(running))["history"]
        assert [past["outcome"] for past in history] == ["lost", "completed"]
        assert await new.event_names(running) == ["lost", "started", "completed"]
        assert await new.marked("lane", 3) == [str(job.id) for job in lane]
        await new.wait(in_inbox, "completed")
        assert (await once.enqueue()).id == done.id
        assert (await new.get("/apps/shop/types/add", token=token))["overrides"] == {"attempts": 4}
        fresh = await new.sql("SELECT jobyard.enqueue('shop', 'echo')")
        assert (await new.wait(fresh, "completed"))["id"] > in_inbox
        await until(lambda: new.sql("SELECT count(*) > 1 FROM jobyard.finished_jobs WHERE task = 'often'"))
        assert not await new.sql(
            "SELECT has_function_privilege('public', 'jobyard.enqueue_many(anycompatible)', 'EXECUTE')"
        )
