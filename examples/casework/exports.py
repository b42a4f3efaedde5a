"""A compressed copy of all of a tenant's documents, and a mail once it is ready."""

import gzip
from concurrent.futures import ThreadPoolExecutor

from casework.application import app
from casework.database import Row, read_sync
from casework.files import document_path
from casework.folders import write_file
from casework.mail import notify
from jobyard import Context


async def request_export(tenant: str, request: int) -> None:
    """Safe to repeat for the same request, as after a crash between the two enqueues."""
    export = await export_documents.options(tenant=tenant, idempotency_key=f"export:{request}").enqueue(
        tenant
    )
    announce = announce_export.options(
        tenant=tenant, idempotency_key=f"announce:{request}", depends_on=[export]
    )
    await announce.enqueue(tenant)


@app.job(slots="auto", max_slots=4, priority="low", timeout="1h")
def export_documents(ctx: Context, tenant: str) -> int:
    documents = read_sync("SELECT id, tenant FROM documents WHERE tenant = :tenant", tenant=tenant)
    # Compression lets go of the GIL, so each slot that the job holds is a CPU at work.
    with ThreadPoolExecutor(ctx.slots) as threads:
        for done, _ in enumerate(threads.map(_compress, documents), 1):
            ctx.progress(done / len(documents), f"{done:,} of {len(documents):,} documents")
    return len(documents)


def _compress(document: Row) -> None:
    target = document_path(document, "exports").with_suffix(".gz")
    write_file(target, gzip.compress(document_path(document).read_bytes()))


@app.job
async def announce_export(ctx: Context, tenant: str) -> None:
    await notify(tenant, "admin", "Your export is ready", ctx.job_id)
