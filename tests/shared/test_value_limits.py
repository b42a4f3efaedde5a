import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobyard import Invalid, TooLarge
from jobyard.conversion import Conversion
from jobyard.values import storable

encode = Conversion.of(object, "it").encode
TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from('[]{}"\\\0'))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=10,
)


def depth(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(depth, inner), default=0)


@given(VALUES, st.integers(58, 65))
def test_a_value_is_kept_exactly_unless_it_is_nested_deeper_than_64(value, wrappers):
    for _ in range(wrappers):
        value = [value]
    if depth(value) <= 64:
        assert json.loads(encode(value)) == value
    else:
        with pytest.raises(TooLarge, match="limit of 64"):
            encode(value)


@pytest.mark.parametrize("value", [float("nan"), {"a": (1, float("inf"))}, "\ud800"], ids=ascii)
def test_what_json_cannot_carry_is_refused(value):
    with pytest.raises(Invalid, match="JSON cannot carry"):
        encode(value)


def test_the_size_limit_is_exact_and_a_cycle_is_refused():
    assert len(encode("x" * (2**18 - 2))) == 2**18
    cycle = []
    cycle.append(cycle)
    for value in ("x" * (2**18 - 1), cycle):
        with pytest.raises(TooLarge):
            encode(value)


@given(st.text(st.characters() | st.sampled_from("\0\ud800"), max_size=300))
def test_error_text_can_always_be_stored(text):
    kept = storable(text, 100)
    assert b"\0" not in kept.encode()
    assert len(kept) <= 100
    assert storable(kept, 100) == kept
