from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from jobyard_scheduler.jobs.outcomes import retry_wait


@given(st.integers(1, 5_000), st.floats(0, 1))
def test_the_wait_doubles_with_jitter_up_to_its_maximum(failures, chance):
    wait = retry_wait(failures, 5, 3600, chance).total_seconds()
    plain = min(5 * 2 ** (failures - 1), 3600)
    assert plain <= wait <= min(plain * 1.2, 3600)


def test_attempt_five_thousand_waits_the_maximum():
    assert retry_wait(5_000, 5, 3600, 0.5) == timedelta(hours=1)
