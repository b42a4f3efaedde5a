from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobyard import Invalid
from jobyard.durations import LONGEST, Duration

PIECES = [
    "0",
    "1",
    "15",
    "59",
    "60",
    "00",
    "1.5",
    ".",
    ":",
    ":00",
    " ",
    ",",
    "-",
    "P",
    "T",
    "PT",
    "s",
    "m",
    "h",
    "H",
]
SPELLINGS = st.lists(st.sampled_from([*PIECES, "d", "w", "ms", "days", "min", "y"]), max_size=6).map("".join)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("00:15:00", 900),
        ("3.00:00:00", 3 * 86400),
        ("24:00:00", 86400),
        ("00:00:00.500", 0.5),
        ("90s", 90),
        ("1h30m", 5400),
        ("2 days", 2 * 86400),
        ("1 Hour, 5 Minutes", 3900),
        ("PT15M", 900),
        ("P1DT0.5S", 86400.5),
        ("0", 0),
        (0, 0),
        (timedelta(minutes=2), 120),
    ],
)
def test_every_form_is_read(text, seconds):
    assert Duration.parse(text).total_seconds() == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("15:00", 'write "00:15:00" for 15 minutes or "15:00:00" for 15 hours'),
        (90, 'write "90s" for seconds, "90m" for minutes'),
        ("P1M", "is not a duration"),
        ("00:61:00", "is not a duration"),
        ("-5s", "is not a duration"),
        ("", "is not a duration"),
        (timedelta(seconds=-1), "out of range"),
        ("9" * 50 + "d", "out of range"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(text, message):
    with pytest.raises(Invalid, match=message):
        Duration.parse(text)


@given(st.timedeltas(timedelta(0), LONGEST))
def test_a_duration_reads_back_from_its_own_spelling(span):
    assert Duration.parse(str(Duration.parse(span))) == span


@given(SPELLINGS | st.text())
def test_any_text_is_read_or_refused(text):
    try:
        assert timedelta(0) <= Duration.parse(text) <= LONGEST
    except Invalid as error:
        assert "write" in str(error) or "range" in str(error)
