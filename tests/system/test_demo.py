import re
import subprocess
import sys

import pytest

from tests.support.processes import ROOT


def output_of(script):
    run = subprocess.run([sys.executable, script], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "NATS" not in run.stderr, run.stderr
    return run.stdout


def test_the_demo_runs_casework_and_its_tasks_have_their_effects():
    output = output_of("examples/demo.py")
    assert re.search(r"xml_export_forms +active", output)
    assert re.search(r"xml_export_instances +disabled", output)
    assert re.search(r"Past 24 hours: [1-9][\d,]+ completed, 0 failed", output)
    assert re.search(r"jobs steps \d+\n(.*\n)+.*back-up", output)
    for effect in ("cases escalated", "expired tenants deleted", "forms exported"):
        assert re.search(rf"[1-9]\d* {effect}", output)


@pytest.mark.long
def test_the_archive_demo_completes_a_job_for_every_module_and_the_results_match():
    output = output_of("examples/archive_demo.py")
    count = re.search(r"each of the ([\d,]+) modules", output)[1]
    assert int(count.replace(",", "")) > 300
    # The total has the runs of the built-in tasks too.
    completed = re.findall(r"Past 24 hours: ([\d,]+) completed, 0 failed", output)[1]
    assert int(completed.replace(",", "")) >= int(count.replace(",", ""))
    assert f"{count} of {count} checksums and archives match" in output
