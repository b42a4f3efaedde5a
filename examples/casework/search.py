"""Full-text search, with an FTS5 index each for cases, documents and workflow instances."""

import asyncio
from typing import Literal

from casework.application import app
from casework.database import read, read_or_skip, write
from casework.files import document_path
from casework.patterns import due, enqueue_changed
from jobyard import Context

Source = Literal["cases", "documents", "instances"]


async def find(tenant: str, source: Source, phrase: str) -> list[int]:
    """The ids of the tenant's best matches."""
    rows = await read(
        f"SELECT rowid FROM {source}_search(:phrase) WHERE tenant = :tenant ORDER BY rank LIMIT 50",
        phrase='"' + phrase.replace('"', '""') + '"',
        tenant=tenant,
    )
    return [row["rowid"] for row in rows]


async def _index(source: Source, row_id: int, text: str, **values: object) -> None:
    """`text` is SQL. One statement reads and indexes the row, so a slow job never restores older text."""
    await write(
        f"REPLACE INTO {source}_search (rowid, tenant, text)"
        f" SELECT id, tenant, {text} FROM {source} WHERE id = :id",
        "UPDATE search_indexes SET used_at = :now WHERE source = :source",
        id=row_id,
        source=source,
        **values,
    )


@app.task(title="Case search", group="maintenance", every=0, error_window="4h", error_pause="1d", slots=0)
async def index_cases(ctx: Context) -> int:
    """Makes new and edited cases searchable."""
    return await enqueue_changed(ctx, index_case, "cases")


@app.job(priority="low")
async def index_case(ctx: Context, case_id: int) -> None:
    await _index("cases", case_id, "title || ' ' || body")


@app.task(title="Document search", group="maintenance", every=0, error_window="4h", error_pause="1d", slots=0)
async def index_documents(ctx: Context) -> int:
    """Makes the text of uploaded documents searchable."""
    return await enqueue_changed(ctx, index_document, "documents")


@app.job(priority="low")
async def index_document(ctx: Context, document_id: int) -> None:
    document = await read_or_skip("SELECT * FROM documents WHERE id = :id", id=document_id)
    content = await asyncio.to_thread(document_path(document).read_text, "utf-8", "replace")
    await _index("documents", document_id, "name || ' ' || :content", content=content)


@app.task(title="Workflow search", group="maintenance", every=0, error_window="4h", error_pause="1d", slots=0)
async def index_instances(ctx: Context) -> int:
    """Makes workflow instances searchable by name and state."""
    return await enqueue_changed(ctx, index_instance, "instances")


@app.job(priority="low")
async def index_instance(ctx: Context, instance_id: int) -> None:
    await _index("instances", instance_id, "workflow || ' ' || state")


@app.task(title="Search compaction", group="maintenance", every="3h", error_window="12h", error_pause="3d")
async def optimize_search(ctx: Context) -> int:
    """Merges the segments of each search index that was written to since last time."""
    async with due(ctx, "search_indexes", "used_at") as rows:
        for row in rows:
            await write(f"INSERT INTO {row['source']}_search ({row['source']}_search) VALUES ('optimize')")
    return len(rows)
