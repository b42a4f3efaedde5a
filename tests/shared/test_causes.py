"""Which failures have the same cause. The tracebacks are Python's own."""

import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobyard_server.figures.causes import Cause, cause_of

LIBRARY = "/venv/lib/python3.11/site-packages/bank/client.py"
HANDLER = """
import json
def pay(way, detail):
    if way == "own":
        raise ValueError(f"order {detail}")
    if way == "other line":
        raise ValueError(f"account {detail}")
    if way == "standard library":
        json.loads(detail)
    if way == "chained":
        try:
            connect(detail)
        except OSError as error:
            raise LookupError(detail) from error
    if way == "group":
        try:
            connect(detail)
        except OSError as error:
            raise ExceptionGroup("tasks", [error]) from None
    connect(detail)
"""


@pytest.fixture
def fail(tmp_path):
    def cause(way, detail="7", folder="app", blank_lines=0):
        file = tmp_path / folder / "shop/jobs.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source := "\n" * blank_lines + HANDLER)
        names = {}
        exec(compile("def connect(host):\n    raise ConnectionError(host)", LIBRARY, "exec"), names)
        exec(compile(source, str(file), "exec"), names)
        try:
            names["pay"](way, detail)
        except Exception as error:
            text = traceback.format_exception(type(error), error, error.__traceback__.tb_next)
        return cause_of("error", None, "".join(text))

    return cause


@pytest.mark.parametrize("folder", ["app", "venv/lib/python3.11/site-packages"])
def test_the_place_is_the_innermost_one_in_the_apps_own_code(fail, folder):
    ways = ("own", "standard library", "chained", "group", "library")
    assert [fail(way, "{", folder)[:2] for way in ways] == [
        ("ValueError", "shop/jobs.py:5 in pay"),
        ("JSONDecodeError", "shop/jobs.py:9 in pay"),
        ("LookupError", "shop/jobs.py:14 in pay"),
        ("ConnectionError", "shop/jobs.py:17 in pay"),
        ("ConnectionError", "shop/jobs.py:20 in pay"),
    ]


def test_a_cause_outlasts_messages_folders_and_line_numbers_but_not_another_line(fail):
    first, later = fail("own"), fail("own", "8\nKeyError: a second line", "releases/2", blank_lines=9)
    assert (first.exception, first.code) == (later.exception, later.code)
    assert first.code != fail("other line").code


def test_failures_without_a_python_traceback_have_causes_too():
    stack = (
        "TypeError: x is not a function\n    at parse (/srv/node_modules/csv/index.js:9:1)\n"
        "    at async convert (file:///srv/jobs.js:12:7)\n    at node:internal/process/task_queues:95:5"
    )
    assert cause_of("error", "x is not a function", stack)[:2] == ("TypeError", "srv/jobs.js:12 in convert")
    assert cause_of("error", "HTTP 503 from the feed: try again", None) == Cause("HTTP … from the feed")
    assert cause_of("timeout", "it ran past its timeout", stack) == Cause("Timed out")


PIECES = [
    "Traceback (most recent call last):",
    '  File "a.py", line 1, in f',
    "    at f (a.js:1:2)",
    "  | ",
    "\n",
]


@given(st.none() | st.text(), st.lists(st.sampled_from(PIECES) | st.text()).map("".join))
def test_any_text_has_a_cause_with_a_name(error, text):
    assert 0 < len(cause_of("error", error, text).exception) <= 200
