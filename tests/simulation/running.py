"""Runs the state machine from a seed."""

import hashlib
from collections import Counter
from unittest.mock import patch

import hypothesis
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import run_state_machine_as_test

from tests.simulation.flow_machine import FlowMachine

STEPS_A_RUN = 80


def simulate(database, seed, runs, shrink=True):
    """Returns how often each kind of thing happened, and a digest of all events."""
    seen, digest = Counter(), hashlib.sha256()

    def on_end(world):
        seen.update(world.seen)
        digest.update(repr(world.trace).encode())

    chosen = settings(
        max_examples=runs,
        stateful_step_count=STEPS_A_RUN,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        derandomize=False,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    seeded = hypothesis.seed(seed)(lambda: FlowMachine(database, on_end))
    # Hypothesis draws constants from the source of whatever is imported, which would change a seed's run.
    constants = patch.multiple(providers, _get_local_constants=providers.Constants, CONSTANTS_CACHE={})
    with constants, database.in_own_loop():
        run_state_machine_as_test(seeded, settings=chosen)
    return seen, digest.hexdigest()[:16]
