"""Reads from a failure's text what it has in common with others of the same cause.

An exception's message plays no part, since it often holds an id. Nor do line numbers and folders, which
change from release to release.
"""

import re
from typing import NamedTuple

_PYTHON_START = re.compile(r"^[ |+]*(?:Exception Group )?Traceback \(most recent call last\):$", re.MULTILINE)
_PYTHON_FRAME = re.compile(
    r'^(?P<margin>[ |]*)  File "(?P<file>[^"\n]+)", line (?P<line>\d+), in (?P<function>.+)\n'
    r"(?:(?P=margin)    (?P<code>.*)\n)?",
    re.MULTILINE,
)
# The exception follows the last frame, and is the first line after it that is not indented.
_PYTHON_EXCEPTION = re.compile(r"^(?: +\| )?(?:[\w<>]+\.)*(\w+)(?::|$)", re.MULTILINE)
_NODE_FRAME = re.compile(
    r"^    at (?:async )?(?:(?P<function>[^(\n]+) \()?(?P<file>[^()\n]+):(?P<line>\d+):\d+\)?$", re.MULTILINE
)
_LIBRARY = re.compile(r".*/(?:site-packages|dist-packages|node_modules)/[^/]+")
_RUNTIME = re.compile(r"^<|^node:|/lib/python[\d.]+t?/(?!site-packages|dist-packages)|/jobyard_executor/")
_OPENING_WORDS = re.compile(r"[^:\"'`(\[{\n]{1,60}")
_MOST_CHARS = 200

_WITHOUT_AN_EXCEPTION = {
    "timeout": "Timed out",
    "run_timeout": "Its run timed out",
    "deadline": "Deadline passed",
    "lost": "Server lost",
    "arguments": "Arguments do not fit",
    "deadlock": "Deadlock",
}


class Cause(NamedTuple):
    exception: str
    place: str | None = None
    """For people: the file, line and function."""
    code: str = ""
    """The same place in a way that outlasts releases: the file's name, the function and the line's text."""


class _Frame(NamedTuple):
    file: str
    line: str
    function: str
    code: str


def cause_of(reason: str, error: str | None, traceback: str | None) -> Cause:
    """`reason` is the one with which the job ended, or would have ended had this been its last attempt."""
    if reason in _WITHOUT_AN_EXCEPTION:
        return Cause(_WITHOUT_AN_EXCEPTION[reason])
    exception, frames = _python(traceback or "") or _node(traceback or "")
    exception = (exception or _opening_words(error or ""))[:_MOST_CHARS]
    if not (frame := _innermost_own(frames)):
        return Cause(exception)
    parts = frame.file.split("/")
    place = f"{'/'.join(parts[-2:]).lstrip('/')}:{frame.line}" + (frame.function and f" in {frame.function}")
    return Cause(exception, place[-_MOST_CHARS:], f"{parts[-1]} {frame.function} {frame.code}")


def _python(traceback: str) -> tuple[str | None, list[_Frame]] | None:
    """Of chained exceptions, the one that was raised last. Of a group, its last member."""
    last = _PYTHON_START.split(traceback)[-1]
    if not (found := list(_PYTHON_FRAME.finditer(last))):
        return None
    exception = _PYTHON_EXCEPTION.search(last, found[-1].end())
    frames = [_Frame(each["file"], each["line"], each["function"], each["code"] or "") for each in found]
    return exception[1] if exception else None, frames


def _node(stack: str) -> tuple[str | None, list[_Frame]]:
    found = list(_NODE_FRAME.finditer(stack))
    frames = [_Frame(each["file"], each["line"], each["function"] or "", "") for each in reversed(found)]
    return _opening_words(stack) if frames else None, frames


def _innermost_own(frames: list[_Frame]) -> _Frame | None:
    """A refused connection is raised deep in a library, but its cause is the call that the app made."""
    frames = [frame for frame in frames if not _RUNTIME.search(frame.file)]
    packages = [found[0] if (found := _LIBRARY.match(frame.file)) else None for frame in frames]
    # An app that is installed as a package is the first one to be called.
    own = None if None in packages or not packages else packages[0]
    return next(
        (frame for frame, each in zip(frames[::-1], packages[::-1], strict=True) if each == own), None
    )


def _opening_words(error: str) -> str:
    """Up to where the particulars begin, and without any word that holds a digit."""
    found = _OPENING_WORDS.match(error)
    words = ["…" if re.search(r"\d", word) else word for word in found[0].split()] if found else []
    return " ".join(words) or "Error"
