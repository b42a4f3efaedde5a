import os
import subprocess
import sys

import pytest

from tests.simulation.planted import PLANTED, planted
from tests.simulation.running import simulate
from tests.support.processes import ROOT

AGAIN = """
import asyncio, sys
from tests.simulation.database import SimulatedDatabase
from tests.simulation.running import simulate
print(simulate(asyncio.run(SimulatedDatabase.create(sys.argv[1])), 7, 4)[1])
"""


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.long)])
def test_every_rule_holds_whatever_happens_in_whatever_order(simulated_database, seed):
    seen, _ = simulate(simulated_database, seed, runs=12)
    assert seen["job started"] > 50


@pytest.mark.long
def test_a_seed_gives_the_same_run_in_another_process(simulated_database):
    again = subprocess.run(
        [sys.executable, "-c", AGAIN, simulated_database.url],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert again.stdout.strip() == simulate(simulated_database, 7, runs=4)[1], again.stderr


@pytest.mark.long
def test_it_finds_a_planted_fault_and_the_others_can_still_be_planted(simulated_database):
    for name in PLANTED:
        with planted(name):
            pass
    with planted("a job starts after its deadline"), pytest.raises(AssertionError, match="deadline"):
        simulate(simulated_database, 1, runs=25, shrink=False)
