"""Runs the casework example on real services, changes a setting while it runs, and checks the effects."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from casework import app, generate, tenants
from casework.database import read_sync
from casework.folders import data_folder
from jobyard.testing.services import dev_services

HERE = Path(__file__).parent
SECONDS = 15


def rows(source: str) -> int:
    return int(read_sync(f"SELECT count(*) AS n FROM {source}")[0]["n"])


def files(pattern: str) -> int:
    return len(list(data_folder().glob(pattern)))


def effects() -> dict[str, int]:
    return {
        "cases opened by mail": rows("cases WHERE mail_key IS NOT NULL"),
        "cases escalated": rows("cases WHERE priority = 'high'"),
        "cases made searchable": rows("cases_search"),
        "workflows reported as under way": rows("instance_reports WHERE state = 'running'"),
        "reminders mailed": files("mail/*/owner/new/*"),
        "files copied to the replica": files("replica/*/*"),
        "exports made and announced": rows("notifications WHERE subject LIKE '%export%'"),
        "tenants upgraded": rows("tenants WHERE version = 2"),
        "expired tenants deleted": 1 - rows("tenants WHERE expires_at IS NOT NULL"),
        "forms exported since that task was switched on": files("xml/*/forms/*.xml"),
    }


def show(*arguments: str) -> None:
    print(f"\n$ jobyard {' '.join(arguments)}", flush=True)
    subprocess.run([sys.executable, "-m", "jobyard_cli", *arguments], check=True)


def failed_jobs() -> int:
    overview = subprocess.check_output([sys.executable, "-m", "jobyard_cli", "overview", "--json"])
    return int(json.loads(overview)["last_24h"]["failed"])


def show_a_flow() -> None:
    flow = next(app.jobs_sync(type=tenants.upgrade_tenant))
    tenants.upgrade_tenant.job(flow.id).result_sync(timeout=60)
    print(
        "\nA tenant's upgrade is a flow: it gives notice, waits for a signal, and runs a backup as its child."
    )
    show("jobs", "steps", str(flow.id))


def demonstrate() -> bool:
    print(f"Cases come in for {SECONDS} seconds. The XML export is off, as the code has it.", flush=True)
    command = [sys.executable, "-m", "casework.generate", "--seed", "1", "--seconds", str(SECONDS)]
    with subprocess.Popen(command, cwd=HERE) as generator:
        time.sleep(SECONDS / 2)
        show("tasks", "set", "casework", "xml_export_forms", "enabled=true", "every=2s")
    show("tasks", "list", "casework")
    show("overview", "--rows", "5")
    # A busy machine may still be catching up.
    give_up = time.monotonic() + 60
    while not all((found := effects()).values()) and time.monotonic() < give_up:
        time.sleep(0.5)
    show_a_flow()
    failed = failed_jobs()
    print("\nIn casework's own data:")
    for effect, count in found.items():
        print(f"{count:5} {effect}")
    print(f"\n{failed} jobs failed.")
    return all(found.values()) and not failed and generator.returncode == 0


def main() -> int:
    print(
        "Starting PostgreSQL, NATS and the four services, with their data in a temporary folder", flush=True
    )
    with tempfile.TemporaryDirectory(prefix="jobyard-demo-") as folder:
        os.environ["CASEWORK_DATA"] = str(Path(folder, "casework"))
        # First, because the clean-up tasks run once at the start and then not for hours.
        generate.add_history(Random(0))
        with dev_services("casework:app", Path(folder, "jobyard"), cwd=HERE) as variables:
            os.environ.update(variables)
            try:
                return 0 if demonstrate() else 1
            finally:
                # Or the client would log the loss of its connection when NATS stops.
                app.client.run_sync(app.close())


if __name__ == "__main__":
    sys.exit(main())
