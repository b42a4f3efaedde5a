"""What the shared patterns promise: bounded batches, and no loss when a run dies or a row changes."""

import subprocess
import sys
from random import Random

import pytest

from casework import app, cases, generate, patterns, search
from casework.database import write
from jobyard import Unavailable
from jobyard.testing import TestContext, recording
from tests.examples.office import FUTURE, PAST, add, column, poll
from tests.support.processes import ROOT


@pytest.mark.parametrize(
    ("task", "table", "row"),
    [
        ("case_deadlines", "cases", {"escalate_at": PAST}),
        ("assistant_scans", "users", {"scan_at": PAST, "role": "intake"}),
        ("index_cases", "cases", {}),
        ("delete_expired_conversations", "conversations", {"expires_at": PAST}),
    ],
)
async def test_a_full_batch_asks_for_another_run(data, monkeypatch, task, table, row):
    monkeypatch.setattr(patterns, "BATCH", 3)
    for _ in range(5):
        add(table, **row)
    with recording(app):
        for count, wants_more in (3, True), (2, False), (0, False):
            ctx = TestContext()
            assert (await app.types[task](ctx), ctx.wants_more) == (count, wants_more)


@pytest.mark.parametrize(
    ("task", "key"), [(cases.case_deadlines, "idempotency_key"), (search.index_cases, "unique")]
)
async def test_a_run_that_dies_after_its_enqueue_is_repeated_with_the_same_keys(data, monkeypatch, task, key):
    enqueue_many = app.enqueue_many

    async def lose_the_reply(jobs):
        await enqueue_many(jobs)
        raise Unavailable("no reply")

    add("cases", escalate_at=PAST)
    add("cases", escalate_at=PAST)
    with recording(app) as first, monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(app, "enqueue_many", lose_the_reply)
        await task(TestContext())
    assert len({job.options[key] for job in first}) == 2
    assert await poll(task) == first


async def test_a_time_that_is_moved_during_a_run_is_kept(data):
    add("cases", remind_at=PAST)
    async with patterns.due(TestContext(), "cases", "remind_at"):
        await write("UPDATE cases SET remind_at = :later", later=FUTURE)
    assert column("cases", "remind_at") == [FUTURE]


async def test_a_row_that_changes_during_a_run_is_given_again(data):
    add("cases", title="first")
    async with patterns.changed(TestContext(), "cases", reader="test"):
        await write("UPDATE cases SET title = 'second'")
    async with patterns.changed(TestContext(), "cases", reader="test") as rows:
        assert [row["title"] for row in rows] == ["second"]


def test_a_seed_always_gives_the_same_cases(tmp_path, monkeypatch):
    def bodies(folder):
        monkeypatch.setenv("CASEWORK_DATA", str(tmp_path / folder))
        rng = Random(7)
        generate.add_history(rng)
        for _ in range(10):
            generate.add_activity(rng)
        return column("cases", "body")

    assert bodies("a") == bodies("b")


def test_processes_that_start_together_share_one_new_database(tmp_path, monkeypatch):
    monkeypatch.setenv("CASEWORK_DATA", str(tmp_path / "new"))
    command = [sys.executable, "-m", "casework.generate", "--seconds", "0.5", "--rate", "50"]
    generators = [subprocess.Popen(command, cwd=ROOT / "examples") for _ in range(4)]
    assert [generator.wait() for generator in generators] == [0] * 4
    assert column("tenants", "tenant") == [*generate.TENANTS, generate.EXPIRED_TENANT]
