"""Compresses every module of Python's standard library, a job each, and checks the results."""

import asyncio
import gzip
import hashlib
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from archive import app, compress
from jobyard.testing.services import dev_services

LIBRARY = Path(sysconfig.get_path("stdlib"))


def show_overview() -> None:
    subprocess.run([sys.executable, "-m", "jobyard_cli", "overview", "--rows", "5"], check=True)


async def archive_library(folder: Path) -> int:
    """Returns how many results do not match their files."""
    sources = sorted(path for path in LIBRARY.rglob("*.py") if "site-packages" not in path.parts)
    targets = [folder / f"{source.relative_to(LIBRARY)}.gz" for source in sources]
    print(f"Enqueuing a job for each of the {len(sources):,} modules in {LIBRARY}\n", flush=True)
    started = time.monotonic()
    jobs = await asyncio.gather(
        *(
            compress.options(description=str(source.relative_to(LIBRARY))).enqueue(str(source), str(target))
            for source, target in zip(sources, targets, strict=True)
        )
    )
    await asyncio.to_thread(show_overview)
    checksums = await asyncio.gather(*(job.result(timeout=300) for job in jobs))
    print(f"\nAll {len(jobs):,} jobs completed in {time.monotonic() - started:.1f} s.\n", flush=True)
    await app.close()
    show_overview()
    wrong = 0
    for source, target, checksum in zip(sources, targets, checksums, strict=True):
        data = source.read_bytes()
        wrong += checksum != hashlib.sha256(data).hexdigest() or gzip.decompress(target.read_bytes()) != data
    print(f"\n{len(sources) - wrong:,} of {len(sources):,} checksums and archives match their files.")
    return wrong


if __name__ == "__main__":
    print(
        "Starting PostgreSQL, NATS and the four services, with their data in a temporary folder", flush=True
    )
    with (
        tempfile.TemporaryDirectory(prefix="jobyard-demo-") as folder,
        dev_services("archive:app", Path(folder, "data"), cwd=Path(__file__).parent) as variables,
    ):
        os.environ.update(variables)
        sys.exit(1 if asyncio.run(archive_library(Path(folder, "archives"))) else 0)
