"""Turns a cell's text into JSON of the kind that a parameter takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import msgspec

from jobyard.errors import Invalid
from jobyard.messages.codec import decode, encode
from jobyard.values import ROUNDED, is_exact_as_float
from jobyard.zones import read_with_zone
from jobyard_cli.fan_out import dates
from jobyard_cli.fan_out.currencies import Currencies
from jobyard_cli.fan_out.numbers import Numbers

_SWITCHES = dict.fromkeys(["true", "t", "yes", "y", "on", "1"], b"true") | dict.fromkeys(
    ["false", "f", "no", "n", "off", "0"], b"false"
)


@dataclass
class Spelling:
    """How one file writes numbers and dates."""

    numbers: Numbers = field(default_factory=Numbers)
    date_order: str | None = None
    currencies: Currencies = field(default_factory=Currencies)


def _integer(text: str, spelling: Spelling) -> bytes:
    return encode(spelling.numbers.whole(text))


def _number(text: str, spelling: Spelling) -> bytes:
    exact = spelling.numbers.decimal(text)
    if not math.isfinite(number := float(exact)):
        raise Invalid("is too large for a float")
    if exact == exact.to_integral_value() and not is_exact_as_float(exact):
        raise Invalid(f"does not fit: {ROUNDED}")
    return encode(number)


def _boolean(text: str, _: Spelling) -> bytes:
    if text.lower() not in _SWITCHES:
        raise Invalid("is not true or false (or yes or no, or 1 or 0)")
    return _SWITCHES[text.lower()]


def _uuid(text: str, _: Spelling) -> bytes:
    try:
        return encode(UUID(text))
    except ValueError:
        raise Invalid("is not a UUID") from None


def _nested(opening: str, example: str) -> Callable[[str, Spelling], bytes]:
    def read(text: str, _: Spelling) -> bytes:
        if not text.startswith(opening):
            raise Invalid(f"is not JSON, like {example}")
        try:
            return msgspec.json.format(bytes(decode(text.encode(), msgspec.Raw)), indent=-1)
        except Invalid as error:
            raise Invalid(f"is not JSON, like {example}: {error}") from None

    return read


READERS: dict[str, Callable[[str, Spelling], bytes]] = {
    "integer": _integer,
    "number": _number,
    "decimal": lambda text, spelling: encode(spelling.numbers.decimal(text)),
    "boolean": _boolean,
    "date": lambda text, spelling: encode(dates.read_date(text, spelling.date_order)),
    "date-time": lambda text, spelling: encode(
        text if read_with_zone(text) else dates.read_moment(text, spelling.date_order)
    ),
    "time": lambda text, _: encode(dates.read_time(text)),
    "uuid": _uuid,
    "array": _nested("[", '["a", "b"]'),
    "object": _nested("{", '{"a": 1}'),
}
"""By a schema's format, or else its type, in the order that a union tries them."""


def read_choice(text: str, choices: list[Any]) -> bytes:
    """The member of an enum that is spelt like this, or the only one that is in another letter case."""
    matches = [each for each in choices if str(each) == text] or [
        each for each in choices if str(each).casefold() == text.strip().casefold()
    ]
    if len(matches) != 1:
        listed = ", ".join(map(str, choices[:20])) + (", …" if len(choices) > 20 else "")
        raise Invalid(f"is not one of {listed}")
    return encode(matches[0])
