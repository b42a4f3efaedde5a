"""The SQL functions repeat some of the Python parsers. On damaged input too, each pair must agree."""

import json
import re
from datetime import timedelta

import msgspec
import psycopg
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from psycopg.errors import NoDataFound, ProgramLimitExceeded, StatementTooComplex

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.messages.codec import convert, decode
from jobyard.messages.commands import Signal
from jobyard.messages.jobs import JobOptions, NewJob
from tests.fuzz.damage import damaged
from tests.fuzz.parsers import COMMANDS, PARSERS, TRACEPARENT

REFUSED = object()


@pytest.fixture
def in_sql(database_url):
    def ask(query, *values):
        try:
            return connection.execute(query, values).fetchone()[0]
        except (psycopg.DataError, ProgramLimitExceeded, StatementTooComplex):
            return REFUSED

    with psycopg.connect(database_url, autocommit=True, options="-c timezone=UTC") as connection:
        yield ask


def in_python(read, *given):
    try:
        return read(*given)
    except Invalid:
        return REFUSED


def test_durations_are_read_alike(in_sql):
    @given(damaged(*PARSERS["duration"][1]))
    @example(f"PT{'0' * 97}1S")
    def check(text):
        span, expected = (
            in_sql("SELECT jobyard.duration('delay', %s)", json.dumps(text)),
            in_python(Duration.parse, text),
        )
        assert span is expected or abs(span - expected) <= timedelta(microseconds=1)

    check()


OPTIONS = {
    "run_at": ['"2030-01-31T09:00:00.5+01:00"', '"8999-12-31 23:59:59Z"', '"1970-01-01t00:00:00-0000"'],
    "priority": ["50", '"high"'],
    "attempts": ["1000000"],
    "traceparent": [f'"{TRACEPARENT}"'],
    "tenant": [r'"a\\u0000\ud83c\udf89"'],
    "labels": ['{"a": "1", "b": ""}'],
    "content": ['{"name": "1", "link": null}'],
    "depends_on": ['[1, 9007199254740992, "first"]'],
}


def test_options_are_read_alike(in_sql):
    @given(st.one_of(st.tuples(st.just(name), damaged(*samples)) for name, samples in OPTIONS.items()))
    @example(("run_at", '"2030-01-31T09:00:00+16:00"'))
    @example(("run_at", '"2030-01-31T09:00:00+01:60"'))
    @example(("run_at", '"2030-01-31T09:00:00+01"'))
    @example(("run_at", f'"2030-01-31T09:00:00.{"1" * 200}Z"'))
    def check(option):
        name, text = option
        if in_python(decode, text.encode(), msgspec.Raw) is REFUSED:
            return
        # In jsonb, 5e1 is 50 and -0 is 0. Python takes neither for a whole number.
        if name in ("priority", "attempts", "depends_on") and re.search("[0-9][eE]|-0", text):
            return
        value = in_sql("SELECT jobyard.checked_option(%s, %s)", name, text)
        expected = in_python(decode, f'{{"{name}": {text}}}', JobOptions)
        assert (value if value is REFUSED else convert({name: value}, JobOptions)) == expected, text[:200]

    check()


def test_debounced_jobs_are_refused_alike(in_sql):
    others = {
        "unique": "a",
        "delay": "1s",
        "run_at": "2030-01-31T09:00:00Z",
        "depends_on": [],
        "always": True,
    }
    spans = st.none() | st.sampled_from(["0", "1s"]) | damaged("1m 30s", "36500 days")

    @given(
        st.fixed_dictionaries(
            {"unique": st.sampled_from(["a", "a", "a", None])},
            optional={"debounce": spans, "max_delay": spans}
            | {name: st.sampled_from([value, None]) for name, value in others.items() if name != "unique"},
        )
    )
    def check(options):
        text = json.dumps(options)
        answer = in_sql("SELECT jobyard.enqueue('system', 'send_mail', '{}', %s)", text)
        assert (answer is REFUSED) == (in_python(decode, text, JobOptions) is REFUSED), text[:200]

    check()


def test_signals_are_checked_alike(in_sql):
    values = damaged(*PARSERS["nesting"][1], r'"\u0000\ud83c\udf89"', "-1.5e3", "null")

    @given(st.tuples(damaged("approval", "n" * 255), st.just("1")) | st.tuples(st.just("go"), values))
    def check(signal):
        name, value = signal
        fields = json.dumps(COMMANDS[0] | {"name": name, "value": "@"}).removesuffix('"@"}')
        expected = in_python(lambda: (decode(value, msgspec.Raw), decode(f"{fields}{value}}}", Signal)))
        # No job has this id, which is looked at last.
        try:
            answer = in_sql("SELECT jobyard.signal(7, %s, %s::text)", name, value)
        except NoDataFound:
            answer = None
        assert (answer is REFUSED) == (expected is REFUSED), (name[:300], value[:300])

    check()


def test_arguments_are_checked_and_split_alike(in_sql):
    nested = [f'{{"a": {sample[1:-1]}}}' for sample in PARSERS["nesting"][1]]

    @given(damaged(*nested, r'{"gr\u00f6\u00dfe": "\u0000\\u005c", "\\u": "\ud83c\udf89", "\u005cu0": 1}'))
    @example(r'{"gr\u00f6\u00dfe": 1}')
    def check(text):
        def members():
            decode(f'{{"app": "a", "type": "b", "args": {text}}}', NewJob).check_args()
            return {key: bytes(value).decode() for key, value in decode(text, dict[str, msgspec.Raw]).items()}

        expected = in_python(members)
        assert (in_sql("SELECT jobyard.checked_args(%s)", text) is REFUSED) == (expected is REFUSED)
        if expected is not REFUSED:
            found = in_sql("SELECT json_object_agg(key, value::text) FROM jobyard.members(%s)", text) or {}
            assert {key: value for key, value in expected.items() if is_plain(key)}.items() <= found.items()

    check()


def is_plain(key):
    return all("\0" < char <= "\uffff" for char in key)
