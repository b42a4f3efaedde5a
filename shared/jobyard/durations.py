"""Durations as people write them, and the one form in which Jobyard writes them."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Self

from jobyard.errors import Invalid
from jobyard.names import quoted

DurationLike = str | int | timedelta

LONGEST = timedelta(days=36_500)

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_CLOCK = re.compile(r"(?:([0-9]+)\.)?([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_ISO = re.compile(
    rf"p(?=.)(?:{_NUMBER}w)?(?:{_NUMBER}d)?(?:t(?=.)(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s)?)?"
)
_PARTS = re.compile(rf"(?:{_NUMBER} *[a-z]+,? *)+")
_PART = re.compile(rf"({_NUMBER}) *([a-z]+)")
_SECONDS_IN = {
    spelling: Decimal(seconds)
    for seconds, spellings in {
        "0.001": "ms millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
    }.items()
    for spelling in spellings.split()
}


class Duration(timedelta):
    """A `timedelta` that messages read in any accepted form and write as `[d.]hh:mm:ss[.fff]`."""

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, timedelta):
            seconds = Decimal(value // timedelta(microseconds=1)) / 1_000_000
        else:
            seconds = _seconds(value)
        if not 0 <= seconds <= LONGEST.total_seconds():
            raise Invalid(f"{quoted(value)} is out of range: a duration is from 0 to {LONGEST.days} days")
        return cls(microseconds=round(seconds * 1_000_000))

    def __str__(self) -> str:
        minutes, seconds = divmod(self.seconds, 60)
        days = f"{self.days}." if self.days else ""
        fraction = f".{self.microseconds:06}".removesuffix("000") if self.microseconds else ""
        return f"{days}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}"


def in_words(seconds: float) -> str:
    """A span rounded for people: `200 ms`, `1.5 s`, `45 s`, `3 min 20 s`, `2 h 5 min`, `40 d 1 h`."""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    for size, unit, smaller, smaller_unit in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "min"),
        (60, "min", 1, "s"),
    ):
        whole, rest = divmod(round(seconds), size)
        if whole:
            return f"{whole} {unit}" + (f" {rest // smaller} {smaller_unit}" if rest >= smaller else "")
    return f"{seconds:.0f} s"


def _seconds(value: object) -> Decimal:
    text = str(value).strip(" ").lower()
    if len(text) <= 100:
        if re.fullmatch(r"0+(?:\.0+)?", text):
            return Decimal(0)
        if clock := _CLOCK.fullmatch(text):
            days, hours, minutes, seconds = (Decimal(part or 0) for part in clock.groups())
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        if _ISO.fullmatch(text):
            text = text[1:].replace("t", "")
        parts = _PART.findall(text)
        if _PARTS.fullmatch(text) and all(unit in _SECONDS_IN for _, unit in parts):
            return sum((Decimal(number) * _SECONDS_IN[unit] for number, unit in parts), Decimal(0))
    raise Invalid(f"{quoted(value)} {_what_to_write(text[:100])}")


def _what_to_write(text: str) -> str:
    if pair := re.fullmatch(r"([0-9]+):([0-5][0-9])", text):
        first, second = int(pair[1]), int(pair[2])
        short = f"{first} minutes" + (f" {second} seconds" if second else "")
        long = f"{first} hours" + (f" {second} minutes" if second else "")
        return (
            f'is ambiguous: write "{first // 60:02}:{first % 60:02}:{second:02}" for {short}'
            f' or "{first:02}:{second:02}:00" for {long}'
        )
    if re.fullmatch(_NUMBER, text):
        return f'is ambiguous: write "{text}s" for seconds, "{text}m" for minutes or "{text}h" for hours'
    return 'is not a duration: write it like "00:15:00", "90s", "1h30m", "2 days" or "PT15M"'
