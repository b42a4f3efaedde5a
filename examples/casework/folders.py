"""Where the data lives, and how a file gets there."""

import os
import re
import secrets
from pathlib import Path
from typing import Literal

from jobyard import Fail

Area = Literal["files", "replica", "xml", "mail", "exports"]


def data_folder() -> Path:
    return Path(os.environ.get("CASEWORK_DATA") or Path(__file__).parent / "data")


def tenant_folder(area: Area, tenant: str) -> Path:
    # The name can be a job's argument, and ".." must not lead a deletion out of the area.
    if not re.fullmatch(r"[a-z0-9-]+", tenant):
        raise Fail(f"{tenant!r} is not a tenant's name, which has only a-z, 0-9 and -")
    return data_folder() / area / tenant


def temporary_path() -> Path:
    """A new name in the folder that `delete_temporary_files` keeps tidy."""
    folder = data_folder() / "tmp"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / secrets.token_hex(8)


def write_file(path: Path, data: bytes) -> None:
    """Readers see the whole file or none, even if this process is killed halfway."""
    draft = temporary_path()
    draft.write_bytes(data)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)
