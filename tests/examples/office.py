"""Sets up casework's data, runs its tasks without services, and looks at what they did."""

import asyncio
import mailbox
import time

from casework import app
from casework.database import DAY, read_sync, transaction
from casework.files import document_path
from casework.folders import tenant_folder, write_file
from jobyard import Skip
from jobyard.testing import TestContext, recording


def ago(days):
    return time.time() - days * DAY


PAST, FUTURE = ago(0.01), ago(-1)


def add(table, **row):
    """A row of the tenant `acme`, if the table has tenants. Returns its id."""
    with transaction() as db:
        if any(each["name"] == "tenant" for each in db.execute(f"PRAGMA table_info({table})")):
            row = {"tenant": "acme", **row}
        marks = ", ".join("?" * len(row))
        return db.execute(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", [*row.values()]
        ).lastrowid


def add_document(content, tenant="acme"):
    document = add("documents", tenant=tenant, name="letter.txt")
    write_file(document_path({"tenant": tenant, "id": document}), content)
    return document


def column(table, name="rowid"):
    return [row["value"] for row in read_sync(f"SELECT {name} AS value FROM {table} ORDER BY rowid")]


def subjects(role, tenant="acme"):
    folder = tenant_folder("mail", tenant) / role
    return sorted(mail["Subject"] for mail in mailbox.Maildir(folder)) if folder.exists() else []


async def poll(task):
    """The jobs that one run enqueues."""
    with recording(app) as jobs:
        await task(TestContext())
    return jobs


async def perform(jobs):
    """Runs these jobs and all that they enqueue. Each runs twice, as it may after a crash."""
    for job in jobs:
        job_type, ctx = app.types[job.type], TestContext(tenant=job.options.get("tenant"))
        with recording(app) as more:
            for _ in range(2):
                try:
                    if job_type.is_coroutine:
                        await job_type(ctx, **job.args)
                    else:
                        await asyncio.to_thread(job_type, ctx, **job.args)
                except Skip:
                    break
        await perform(more)


async def run(task):
    """Runs the task and its jobs, and checks that a second run finds nothing left."""
    jobs = await poll(task)
    with recording(app):
        assert await task(TestContext()) == 0
    await perform(jobs)
    return jobs
