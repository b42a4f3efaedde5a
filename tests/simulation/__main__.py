"""Runs the simulation for longer than the tests do: `make simulate ARGS=--help`."""

import argparse
import asyncio
import gc
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from jobyard_cli.dev.postgres import LocalPostgres
from tests.simulation.database import SimulatedDatabase
from tests.simulation.planted import PLANTED, planted
from tests.simulation.running import simulate
from tests.support.quick_postgres import make_quick

RUNS_A_SEED = 25
MOST_SEEDS_A_FAULT = 6


def run_steps(database, options):
    total = Counter()
    for seed in count(options.first_seed):
        seen, digest = simulate(database, seed, RUNS_A_SEED, shrink=not options.no_shrink)
        total += seen
        print(f"seed {seed}: {seen['steps']:,} steps, events {digest}", flush=True)
        if total["steps"] >= options.steps:
            break
    for name, times in sorted(total.items()):
        print(f"{times:>9,}  {name}")


def find_planted_faults(database, options):
    missed = [name for name in PLANTED if options.planted in name]
    for seed in range(options.first_seed, options.first_seed + MOST_SEEDS_A_FAULT):
        if missed:
            # Or another fault could pass for a planted one.
            simulate(database, seed, RUNS_A_SEED)
        for name in list(missed):
            with planted(name):
                try:
                    simulate(database, seed, RUNS_A_SEED, shrink=False)
                except Exception as error:
                    print(f"{name}: found by seed {seed}: {error!r:.100}", flush=True)
                    missed.remove(name)
    if missed:
        raise SystemExit(f"not found: {'; '.join(missed)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument(
        "--steps", type=int, default=100_000, help="go on with new seeds until so many are done"
    )
    parser.add_argument("--no-shrink", action="store_true", help="show a failure at once, at its full length")
    parser.add_argument(
        "--planted", nargs="?", const="", metavar="WORDS", help="check that it finds each fault of planted.py"
    )
    options = parser.parse_args()
    gc.freeze()
    gc.set_threshold(10_000)
    with tempfile.TemporaryDirectory() as folder, LocalPostgres(Path(folder, "postgres")) as postgres:
        asyncio.run(make_quick(postgres))
        database = asyncio.run(SimulatedDatabase.create(postgres.url))
        (find_planted_faults if options.planted is not None else run_steps)(database, options)


main()
