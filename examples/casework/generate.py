"""Plays the application's users: `python -m casework.generate`. It writes only data, and enqueues nothing.

Deadlines are seconds away where real ones would be days, so that there is something to watch.
"""

import argparse
import json
import math
import os
import secrets
import sqlite3
import time
from contextlib import suppress
from random import Random

from casework.database import DAY, transaction
from casework.files import document_path
from casework.folders import temporary_path, write_file
from casework.mail import deliver

TENANTS = ["north", "south", "east"]
EXPIRED_TENANT = "trial"
_THINGS = ["invoice", "permit", "refund", "delivery", "contract", "licence", "inspection"]
_TROUBLES = ["is missing", "is late", "was refused", "has a wrong amount", "needs a signature"]


def add_history(rng: Random) -> None:
    """Gives a new database its tenants, and a past for the clean-up tasks to work on."""
    now = time.time()
    with transaction() as db:
        if db.execute("SELECT * FROM packages").fetchone():
            return
        _insert(db, "packages", package="standard", version=2, released_at=now - DAY)
        for tenant in [*TENANTS, EXPIRED_TENANT]:
            expires_at = now - DAY if tenant == EXPIRED_TENANT else None
            _insert(db, "tenants", tenant=tenant, package="standard", expires_at=expires_at)
            _add_case(db, rng, tenant)
        for tenant in TENANTS:
            _add_past(db, rng, tenant, now)
    draft = temporary_path()
    draft.write_text("half of an upload")
    os.utime(draft, (now - 2 * DAY, now - 2 * DAY))


def _add_past(db: sqlite3.Connection, rng: Random, tenant: str, now: float) -> None:
    long_ago = now - 400 * DAY
    _insert(db, "mailboxes", tenant=tenant)
    _insert(db, "scripts", tenant=tenant, script="close_answered_cases", run_at=now + 10)
    _insert(db, "scripts", tenant=tenant, script="export", run_at=now + 10)
    _insert(db, "instances", tenant=tenant, state="finished", finished_at=long_ago)
    _insert(db, "work_items", tenant=tenant, state="done", finished_at=long_ago)
    _insert(db, "work_items", tenant=tenant, state="error", failed_at=long_ago)
    _insert(db, "notifications", tenant=tenant, key=f"welcome-{tenant}", subject="Welcome", sent_at=long_ago)
    _insert(db, "assistant_details", tenant=tenant, text="searched for: refund", expires_at=long_ago)
    _insert(db, "conversations", tenant=tenant, expires_at=long_ago)
    conversation = _insert(db, "conversations", tenant=tenant, expires_at=now + 30 * DAY)
    _insert(db, "pending_results", conversation_id=conversation, text="Your summary is ready")
    for role in ("intake", "specialist", "approver", "supervisor"):
        _insert(db, "users", tenant=tenant, role=role, scan_at=now)
    # More than a batch in all, so that the tasks have to ask for another run.
    for _ in range(100):
        _insert(db, "usage_events", tenant=tenant, units=rng.randint(1, 9), used_at=long_ago, counted=True)
        _insert(db, "usage_events", tenant=tenant, units=rng.randint(1, 9), used_at=now)


def add_activity(rng: Random) -> None:
    """One new case, typed in or mailed, and some work on earlier ones."""
    tenant, now = rng.choice(TENANTS), time.time()
    with transaction() as db:
        if rng.random() < 0.25:
            deliver(tenant, "inbox", secrets.token_hex(8), _title(rng), "Please look into this.")
        else:
            _add_case(db, rng, tenant)
        _insert(db, "usage_events", tenant=tenant, units=rng.randint(1, 9), used_at=now)
        # The users are a little too slow, so some deadlines pass.
        if rng.random() < 0.5:
            db.execute(f"UPDATE cases SET state = 'answered' WHERE id = {_oldest_open('cases')}")
        db.execute(
            f"UPDATE work_items SET state = 'done', finished_at = ? WHERE id = {_oldest_open('work_items')}",
            [now],
        )


def _add_case(db: sqlite3.Connection, rng: Random, tenant: str) -> None:
    now, title, customer = time.time(), _title(rng), rng.randrange(1000, 10_000)
    body = f"Customer {customer} reports: {title}."
    times = {name: now + rng.uniform(1, 12) for name in ("remind_at", "answer_by", "escalate_at")}
    case = _insert(db, "cases", tenant=tenant, title=title, body=body, **times)
    _insert(db, "forms", tenant=tenant, case_id=case, fields=json.dumps({"customer": customer}))
    _insert(db, "instances", tenant=tenant, case_id=case, start_at=now + rng.uniform(0, 2))
    document = _insert(db, "documents", tenant=tenant, case_id=case, name=f"letter-{case}.txt")
    # Before the commit, so that no job finds a document without its file.
    write_file(document_path({"tenant": tenant, "id": document}), body.encode())


def _title(rng: Random) -> str:
    return f"The {rng.choice(_THINGS)} {rng.choice(_TROUBLES)}"


def _oldest_open(table: str) -> str:
    return f"(SELECT min(id) FROM {table} WHERE state = 'open')"


def _insert(db: sqlite3.Connection, table: str, **row: object) -> int | None:
    marks = ", ".join("?" * len(row))
    return db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", [*row.values()]).lastrowid


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m casework.generate", description="Keeps cases coming.")
    parser.add_argument("--seed", type=int, default=0, help="for the cases' contents (default: 0)")
    parser.add_argument("--rate", type=float, default=3, help="cases a second (default: 3)")
    parser.add_argument("--seconds", type=float, default=math.inf, help="when to stop (default: at Ctrl-C)")
    options = parser.parse_args()
    if not options.rate > 0:
        parser.error("--rate must be above 0")
    rng, count, end = Random(options.seed), 0, time.monotonic() + options.seconds
    add_history(rng)
    with suppress(KeyboardInterrupt):
        while time.monotonic() < end:
            add_activity(rng)
            count += 1
            time.sleep(1 / options.rate)
    print(f"{count} cases came in.")


if __name__ == "__main__":
    main()
