"""Good input, damaged a little: random text alone would seldom get past a parser's first check."""

import re

from hypothesis import strategies as st

SPLINTERS = [
    *"\0\t\n\r \"'\\,;:.-+/@#%?&=*[]{}<>|!$`_eLTZ²٣\u212a\u00a0\u2028\ufeff🎉",
    *("nan", "null", "true", "%00", "%ff", "<<", "&a ", "*a", "!!", "---\n"),
    *(r"\u0000", r"\ud800", r"\U99999999"),
]
NUMBERS = ["0", "00", "1", "3", "12", "23", "24", "31", "59", "60", "0001", "9999", "1e999", str(2**63)]

_PLACES = st.integers(0, 1000)
# Long runs are what makes a pattern backtrack, a number overflow and a stack run out.
_TIMES = st.sampled_from([1] * 12 + [2, 70, 5000])


def _splice(place, cut, put, times):
    """With nothing to put in, it repeats what stands before the place."""

    def edit(text):
        at = place % (len(text) + 1)
        return text[:at] + (put or text[max(at - 3, 0) : at]) * times + text[at + cut :]

    return edit


def _renumber(place, number, times):
    def edit(text):
        spans = [found.span() for found in re.finditer("[0-9]+", text)] or [(0, 0)]
        start, end = spans[place % len(spans)]
        return text[:start] + number * times + text[end:]

    return edit


_EDITS = st.builds(_renumber, _PLACES, st.sampled_from(NUMBERS), _TIMES) | st.builds(
    _splice,
    _PLACES,
    st.sampled_from([0, 0, 1, 1, 2, 4, 1000]),
    st.sampled_from(SPLINTERS) | st.text(max_size=2),
    _TIMES,
)


@st.composite
def damaged(draw, *samples):
    text = draw(st.sampled_from(samples))
    for edit in draw(st.lists(_EDITS, min_size=1, max_size=3)):
        text = edit(text)
    return text
