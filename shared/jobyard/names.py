"""Names of apps, types, tasks and queues, and how messages word names and counts."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any

from msgspec import Meta

from jobyard.errors import Invalid

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

# The lookahead is there because Python's `$` also matches before a last newline.
Name = Annotated[str, Meta(pattern=rf"^{_NAME.pattern}$(?!\n)")]


class Named:
    """A definition in code, which can be given wherever its name can."""

    def __init__(self, name: str) -> None:
        self.name = name


def by_name(values: Mapping[str, object]) -> dict[str, Any]:
    return {key: _named(value) for key, value in values.items()}


def _named(value: object) -> object:
    if isinstance(value, list | tuple):
        return [each.name if isinstance(each, Named) else each for each in value]
    return value.name if isinstance(value, Named) else value


def is_name(text: object) -> bool:
    return isinstance(text, str) and _NAME.fullmatch(text) is not None


def check_name(kind: str, name: str) -> str:
    if not is_name(name):
        raise Invalid(f"{kind} name {quoted(name)} is not valid: use 1 to 64 letters, digits, _ and -")
    return name


def quoted(value: object) -> str:
    """Someone's text as it goes into a message: short, in quotes, with unprintable characters escaped."""
    text = str(value)
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:80])
    return f'"{shown}…"' if len(text) > 80 else f'"{shown}"'


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    nearest = difflib.get_close_matches(name[:80], list(known), n=1, cutoff=0)
    hint = f'the nearest is "{nearest[0]}"' if nearest else "there are none"
    return f"unknown {kind} {quoted(name)}: {hint}" + (f". {advice}" if advice else "")


def unknown_choice(kind: str, name: str, choices: Collection[str]) -> str:
    """For a few fixed words. Only a slip gets the nearest, since that of "done" would be "canceled"."""
    if difflib.get_close_matches(name[:80], choices, cutoff=0.75):
        return unknown(kind, name, choices)
    return f"unknown {kind} {quoted(name)}: use one of {', '.join(choices)}"


def counted(count: int, noun: str) -> str:
    """Like "1 job" and "1,200 jobs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_percent(fraction: float) -> str:
    """Rounding never turns a few into none, or most into all."""
    if 0 < fraction < 0.001:
        return "under 0.1%"
    return "over 99.9%" if 0.999 < fraction < 1 else f"{round(100 * fraction, 1):g}%"
