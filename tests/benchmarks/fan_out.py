"""How much memory `jobyard enqueue --from` needs for a large CSV file."""

import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import fresh_site

MOST_BYTES = 200e6


@dataclass(frozen=True)
class FanOut:
    rows: int
    file_bytes: int
    seconds: float
    peak_bytes: int


async def measure_fan_out(server_url: str, rows: int) -> FanOut:
    async with fresh_site(server_url, 0) as site, Jobyard(site, slots=0).running() as system:
        path = site.folder / "rows.csv"
        with path.open("w") as file:
            file.write("account,cents,note\n")
            file.writelines(f'acct-{n % 1000},{n},"Invoice {n}, paid by transfer"\n' for n in range(rows))
        peak = 0

        # Sampled, because the peak that Linux reports for an ended child includes its parent's memory.
        def sample(pid: int) -> None:
            nonlocal peak
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, psutil.Process(pid).memory_info().rss)

        began = time.monotonic()
        command = ("jobyard_cli", "enqueue", "bench", "import_row", "--from", str(path))
        await system.processes.run("enqueue", *command, watch=sample)
        seconds = time.monotonic() - began

        stored, in_place = await site.database.fetchrow(
            "SELECT count(*), count(*) FILTER (WHERE cents = (place - 1)::text) FROM ("
            " SELECT (args -> 'cents')::text AS cents, row_number() OVER (ORDER BY id) AS place"
            " FROM jobyard.all_jobs WHERE app = 'bench') jobs"
        )
        if not stored == in_place == rows:
            raise BrokenRun(f"{rows:,} rows gave {stored:,} jobs, {in_place:,} of them in their row's place")
        return FanOut(rows, path.stat().st_size, seconds, peak)


def fan_out_report(run: FanOut) -> str:
    row = (
        f"{run.rows:,}",
        f"{run.file_bytes / 1e6:.0f}",
        f"{run.rows / run.seconds:,.0f}",
        f"{run.peak_bytes / 1e6:.0f}",
        f"under {MOST_BYTES / 1e6:g}: {verdict(run.peak_bytes < MOST_BYTES)}",
    )
    title = "Fan-out: `jobyard enqueue --from` makes a job of each row of a CSV file."
    return table(title, ("Rows", "File MB", "Rows/s", "Peak RSS MB", "Target"), [row])
