"""The files of documents, their replica, and the temporary folder."""

import time
from contextlib import suppress
from pathlib import Path

from casework.application import app
from casework.database import DAY, Row, read_sync
from casework.folders import Area, data_folder, tenant_folder, write_file
from casework.patterns import delete_files, enqueue_changed
from jobyard import Context


def document_path(document: Row, area: Area = "files") -> Path:
    """By id, since a document's name is whatever its uploader typed."""
    return tenant_folder(area, document["tenant"]) / str(document["id"])


@app.task(
    title="File replica", group="maintenance", every="3h", error_window="12h", error_pause="1d", slots=0
)
async def replicate_files(ctx: Context) -> int:
    """Keeps a second copy of every uploaded file."""
    return await enqueue_changed(ctx, replicate_file, "documents")


@app.job(priority="low", timeout="10m")
def replicate_file(ctx: Context, document_id: int) -> None:
    for document in read_sync("SELECT * FROM documents WHERE id = :id", id=document_id):
        write_file(document_path(document, "replica"), document_path(document).read_bytes())


@app.task(title="Temporary files", group="maintenance", every="3h", error_window="12h", error_pause="1d")
async def delete_temporary_files(ctx: Context) -> int:
    """Clears away drafts that interrupted writes left more than a day ago."""
    return await delete_files(ctx, filter(_is_abandoned, data_folder().glob("tmp/*")))


def _is_abandoned(path: Path) -> bool:
    # A draft in use can be moved into place at any moment.
    with suppress(FileNotFoundError):
        return path.is_file() and path.stat().st_mtime < time.time() - DAY
    return False
