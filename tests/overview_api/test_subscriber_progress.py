"""However a name's readers take, acknowledge and drop events, none is passed over."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobyard.subscription.terms import Filter
from jobyard_overview.events.progress import HOLD, Hold, Patience, Progress

STEPS = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 6), st.integers(0, 6), st.booleans()), max_size=40
)


@given(STEPS)
def test_each_event_is_done_held_once_or_still_to_come(steps):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    progress = Progress(position=0, filter=Filter(None, None, None), chosen_at=now)
    given_to, handled = {}, set()
    for sequence, (reader, done, wanted, others_go_silent) in enumerate(steps, 1):
        now += HOLD * others_go_silent
        after, through = given_to.pop(reader, (0, 0))
        handled.update(range(after + 1, min(after + done, through) + 1))
        progress.acknowledge(after, min(after + done, through))
        progress.give_back(reader, sequence, now)

        held = [each for hold in progress.holds.values() for each in range(hold.after + 1, hold.through + 1)]
        after, until = progress.first_free()
        assert after + 1 == min(set(range(1, 300)) - handled - set(held))
        if wanted:
            through = min(after + wanted, until or 300)
            assert not {*handled, *held} & set(range(after + 1, through + 1))
            progress.holds[reader], given_to[reader] = (
                Hold(after, through, Patience.begun(now), sequence),
                (after, through),
            )
        ranges = [(0, progress.position), *progress.done]
        assert handled == {each for after, through in ranges for each in range(after + 1, through + 1)}


@pytest.mark.parametrize(("heard_at", "given_up_at"), [(range(10), 5), ([0, 60, 61, 62, 63], 62)])
def test_silence_during_an_outage_costs_a_reader_neither_its_events_nor_its_filter(heard_at, given_up_at):
    began, new, old = datetime(2030, 1, 1, tzinfo=UTC), Filter(None, None, None), Filter("shop", None, None)
    holds = {"new": Hold(0, 1, Patience.begun(began), 1)}
    progress = Progress(position=0, holds=holds, filter=new, chosen_at=began)
    for second in heard_at:
        now, is_kept = began + timedelta(seconds=second), second < given_up_at
        progress.offer_filter(old, began - HOLD, now)
        progress.give_back("old", second, now)
        assert ("new" in progress.holds, progress.filter == new) == (is_kept, is_kept)
