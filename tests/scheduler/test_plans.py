"""A turn's statements must reach their rows directly, whatever PostgreSQL believes of the tables."""

import importlib
import json
import pkgutil
import re
from datetime import UTC, datetime, timedelta

import pytest

import jobyard_scheduler
from jobyard_scheduler.engine import writing
from jobyard_server.database.pool import Database, Lock
from tests.benchmarks.history import add_history

GROWING = r"(live|finished)_jobs|dependencies|attempts|log_lines|receipts|inbox|outbox|task_states"
GROWING += "|event_log|new_failures|calls|children|signals"
# These want all of an app's rows in that index.
BY_APP_ALONE = {"rows.leased", "runs.states"}
REOPEN = "UPDATE jobyard.jobs SET finished_at = NULL, task_id = NULL, reason = NULL, due_at = now(),"
LEAD = "SELECT attname FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum = 1"


def statements():
    for module in pkgutil.walk_packages(jobyard_scheduler.__path__, "jobyard_scheduler."):
        if re.search(
            r"\.(engine|dispatch|lanes|dependencies|tasks|flows)\.|rows|inbox|retention|relay|recorder",
            module.name,
        ):
            held = getattr(importlib.import_module(module.name), "sql", None)
            for name, statement in vars(held).items() if held else ():
                yield f"{module.name.rpartition('.')[2]}.{name}", statement


def scans(plan):
    if plan["Node Type"] not in ("ModifyTable", "Tid Scan") and re.fullmatch(
        GROWING, plan.get("Relation Name", "")
    ):
        yield plan.get("Index Name", plan["Node Type"]), plan.get("Index Cond", "")
    for part in plan.get("Plans", ()):
        yield from scans(part)


@pytest.mark.parametrize(
    "change",
    [
        f"{REOPEN} state = 'waiting'; UPDATE jobyard.jobs SET state = 'completed', finished_at = now()",
        f"{REOPEN} state = 'waiting'",
        f"{REOPEN} state = 'running', token = 1, server_id = ''; DELETE FROM jobyard.jobs WHERE id > 9",
    ],
    ids=["all finished", "all waiting", "a few running"],
)
async def test_no_statement_walks_an_index_of_a_table_that_was_empty_when_it_was_analyzed(bare_yard, change):
    connection, database = await bare_yard.connect(), Database(bare_yard.database_url, "test")
    bare_yard.callback(database.close)
    await add_history(connection, "shop", 2_000)
    await connection.execute(change)
    await connection.execute("ANALYZE")
    walks, count = [], 0
    async with database.locked(Lock.APP, "shop") as turn:
        for count, (name, statement) in enumerate(statements(), 1):
            await turn.execute(f"PREPARE statement_{count} AS {statement.sql}")
            nulls = f"({', '.join(['NULL'] * len(statement.names))})" if statement.names else ""
            plan = await turn.fetchval(f"EXPLAIN (FORMAT json) EXECUTE statement_{count}{nulls}")
            for index, condition in scans(json.loads(plan)[0]["Plan"]):
                lead = condition and await turn.fetchval(LEAD, f"jobyard.{index}")
                is_by_app = (
                    re.fullmatch(r"\(app = \$\d+\)", condition)
                    and not {name, f"{name} {index}"} & BY_APP_ALONE
                )
                if is_by_app or not re.match(rf"\(+{lead} ", condition):
                    walks.append((name, index, condition))
    assert count > 30
    assert not walks, "\n".join(map(str, walks))


async def test_an_average_is_updated_without_reading_the_versions_that_an_old_snapshot_keeps(bare_yard):
    database = Database(bare_yard.database_url, "test")
    bare_yard.callback(database.close)
    add, began = writing.sql.add_averages, datetime.now(UTC)
    pages_read = "SELECT pg_stat_get_xact_blocks_fetched('jobyard.averages'::regclass)"
    # Each adds one to the run time. Like a snapshot, the open transaction keeps every version.
    *earlier, last = (
        add.arguments({"app": "shop", "averages": [["echo", None, [1, 1, 1]]], "now": now})
        for now in (began + timedelta(milliseconds=10 * number) for number in range(2_000))
    )
    async with database.locked(Lock.APP, "shop") as turn:
        await turn.executemany(add.sql, earlier)
        before = await turn.fetchval(pages_read)
        await turn.execute(add.sql, *last)
        assert await turn.fetchval(pages_read) - before < 12
        assert await turn.fetchval("SELECT array_agg(run_seconds) FROM jobyard.averages") == [2_000]
