"""Dates and times as spreadsheets write them. Each function gives the RFC 3339 form."""

import re
from contextlib import suppress
from datetime import date, time

from jobyard.errors import Invalid

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
_DAY = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})\.?"
    r"(?:(?:t|,? +)(?:at )?(.+))?",
    re.ASCII,
)
_CLOCK = re.compile(
    r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?(?:([ap])\.?m\.?)? ?"
    r"(?:(z|utc|gmt)|(?:utc|gmt)?([+-](?:[01]\d|2[0-3]))(?::?([0-5]\d))?)?",
    re.ASCII,
)
_NO_DATE = "is not a date, like 2024-01-31"
_NO_TIME = "is not a time, like 09:30, 09:30:15 or 09:30+01:00"


def read_date(text: str, order: str | None) -> str:
    day, clock = _day_and_clock(text, order)
    if clock and not re.fullmatch(r"00:00:00(\.0+)?Z?", read_time(clock)):
        raise Invalid("has a time of day, but the parameter takes only a date")
    return day


def read_moment(text: str, order: str | None) -> str:
    """A spreadsheet leaves out the time when it is midnight."""
    day, clock = _day_and_clock(text, order)
    return f"{day}T{read_time(clock) if clock else '00:00:00'}"


def read_time(text: str) -> str:
    found = _CLOCK.fullmatch(_tidy(text))
    if not found:
        raise Invalid(_NO_TIME)
    hours, minutes, seconds, fraction, half, utc, zone_hours, zone_minutes = found.groups()
    if half and not 1 <= int(hours) <= 12:
        raise Invalid(_NO_TIME)
    hour = int(hours) % 12 + (12 if half == "p" else 0) if half else int(hours)
    try:
        clock = time(hour, int(minutes), int(seconds or 0)).isoformat()
    except ValueError:
        raise Invalid(_NO_TIME) from None
    zone = "Z" if utc else f"{zone_hours}:{zone_minutes or '00'}" if zone_hours else ""
    # Cut to microseconds. The handler would round, and read 23:59:59.9999999 as midnight.
    return clock + (f".{fraction[:6]}" if fraction else "") + zone


def _day_and_clock(text: str, order: str | None) -> tuple[str, str | None]:
    """`order` is dmy or mdy, if the user has named it."""
    found = _DAY.fullmatch(re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _tidy(text)))
    if not found:
        raise Invalid(_NO_DATE)
    first, second, third, clock = found.groups()
    if len(first) == 4 and first.isdigit():
        readings = [(first, second, third)]
    elif len(third) != 4:
        raise Invalid("does not say its century: write the year with four digits")
    else:
        by_order = {"dmy": (third, second, first), "mdy": (third, first, second)}
        in_digits = first.isdigit() and second.isdigit()
        readings = [by_order[order]] if order and in_digits else list(by_order.values())
    days = []
    for year, month, day in readings:
        with suppress(ValueError):
            days.append(date(int(year), _MONTHS.get(month) or int(month), int(day)).isoformat())
    if not days:
        raise Invalid(f"is not a date in the order {order}" if order else _NO_DATE)
    if days[0] != days[-1]:
        raise Invalid(f"is ambiguous: give --date-order dmy for {days[0]}, or --date-order mdy for {days[1]}")
    return days[0], clock


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())
