"""A folder of XML files for other systems to read. Its tasks are off until an admin switches them on."""

import asyncio
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from casework.application import app
from casework.database import Row, read_sync
from casework.folders import data_folder, tenant_folder, write_file
from casework.patterns import changed, delete_files
from jobyard import Context

# XML cannot hold these, not even escaped.
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


async def _export(ctx: Context, table: str, fields_of: Callable[[Row], Row]) -> int:
    async with changed(ctx, table, reader=f"xml_{table}") as rows:
        for row in rows:
            root = Element("record", source=table, id=str(row["id"]))
            for name, value in fields_of(row).items():
                SubElement(root, "field", name=name).text = str(value)
            text = _FORBIDDEN.sub("\N{REPLACEMENT CHARACTER}", tostring(root, "unicode"))
            path = tenant_folder("xml", row["tenant"]) / table / f"{row['id']}.xml"
            await asyncio.to_thread(write_file, path, text.encode())
    return len(rows)


@app.task(
    title="Forms as XML", group="maintenance", enabled=False, every="3h", error_window="12h", error_pause="1d"
)
async def xml_export_forms(ctx: Context) -> int:
    """Keeps an XML file of each form, for other systems to read."""
    return await _export(ctx, "forms", lambda form: json.loads(form["fields"]))


@app.task(
    title="Workflows as XML",
    group="maintenance",
    enabled=False,
    every="3h",
    error_window="12h",
    error_pause="1d",
)
async def xml_export_instances(ctx: Context) -> int:
    """Keeps an XML file of each workflow instance, for other systems to read."""
    return await _export(
        ctx, "instances", lambda row: {key: row[key] for key in ("workflow", "state", "step")}
    )


@app.task(
    title="Orphaned XML", group="maintenance", enabled=False, every="6h", error_window="1d", error_pause="3d"
)
async def xml_remove_orphans(ctx: Context) -> int:
    """Deletes the XML files of forms and instances that no longer exist."""
    return await delete_files(ctx, _orphans())


def _orphans() -> Iterator[Path]:
    for table in ("forms", "instances"):
        # The files are listed first, so that one exported meanwhile is not taken for an orphan.
        paths = list(data_folder().glob(f"xml/*/{table}/*.xml"))
        known = {str(row["id"]) for row in read_sync(f"SELECT id FROM {table}")}
        yield from (path for path in paths if path.stem not in known)
