import re
import subprocess
import sys

from tests.support.processes import ROOT


def test_the_demo_completes_a_job_for_every_module_and_the_results_match():
    run = subprocess.run([sys.executable, "examples/demo.py"], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    count = re.search(r"each of the ([\d,]+) modules", run.stdout)[1]
    assert int(count.replace(",", "")) > 300
    assert f"Past 24 hours: {count} completed, 0 failed" in run.stdout
    assert f"{count} of {count} checksums and archives match" in run.stdout
