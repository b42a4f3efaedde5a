from datetime import UTC, datetime, timedelta

from hypothesis import example, given, settings
from hypothesis import strategies as st

from jobyard.durations import Duration
from jobyard.messages.settings import TaskSettings
from jobyard_scheduler.tasks.error_pause import Tally, after_run, window_start
from jobyard_scheduler.tasks.state import TaskState

START = datetime(2030, 1, 1, tzinfo=UTC)


class Model:
    """The rule in its plainest form: a list of the runs in the window."""

    def __init__(self, window, min_runs, threshold):
        self.window, self.min_runs, self.threshold = window, min_runs, threshold
        self.runs, self.paused = [], False

    def end(self, second, failed):
        if self.paused:
            self.paused, self.runs = failed, []
            return
        self.runs = [(at, bad) for at, bad in [*self.runs, (second, failed)] if at > second - self.window]
        share = 100 * sum(bad for _, bad in self.runs) / len(self.runs)
        self.paused = len(self.runs) >= self.min_runs and share >= self.threshold


def pauses(runs, window, min_runs, threshold):
    rules = TaskSettings(
        auto_pause=True, error_window=Duration(seconds=window), min_runs=min_runs, failure_threshold=threshold
    )
    state, tallies, now = TaskState(task_id=1, ticks_from=START), [], START
    for gap, failed in runs:
        now += timedelta(seconds=gap)
        oldest = next((tally for at, tally in tallies if at > window_start(state, now, rules)), None)
        tallies.append((now, Tally(state.runs, state.failures)))
        after_run(state, failed, now, rules, oldest)
        yield (now - START).total_seconds(), failed, state.paused_at is not None


@settings(max_examples=500)
@example([(1, True), (1, True), (1, False)], 10, 3, 50)
@given(
    st.lists(st.tuples(st.integers(1, 5), st.booleans()), max_size=40),
    st.integers(1, 20),
    st.integers(2, 5),
    st.sampled_from([0.1, 25, 50, 66.7, 100]),
)
def test_the_error_pause_agrees_with_a_plain_model(runs, window, min_runs, threshold):
    model = Model(window, min_runs, threshold)
    for second, failed, paused in pauses(runs, window, min_runs, threshold):
        model.end(second, failed)
        assert paused == model.paused


@given(st.permutations([True, True, False]))
def test_two_failures_in_three_pause_a_task_in_any_order_and_one_does_not(order):
    assert list(pauses([(1, failed) for failed in order], 100, 3, 50))[-1][2]
    assert not list(pauses([(1, not failed) for failed in order], 100, 3, 50))[-1][2]
