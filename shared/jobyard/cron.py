"""Cron schedules: checking one, its next tick, and the schedule in words.

cronsim only ever sees times without a zone. What a clock change does to a tick is decided here, because
cronsim can step into the past in a repeated hour and drops some of the times that the clocks skip.
"""

import bisect
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from jobyard.errors import Invalid
from jobyard.names import quoted
from jobyard.zones import zone

_LAST_YEAR = 8999
_MAX_LENGTH = 1000
_EXAMPLE = '"0 9 * * MON-FRI" is 09:00 on weekdays'
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# Each field's name, the values that it takes, and the longest step that still means what it says.
_FIELDS = (
    ("minute", "0-59", 60),
    ("hour", "0-23", 24),
    ("day of the month", "1-31 or L", 31),
    ("month", "1-12 or JAN-DEC", 12),
    ("day of the week", "0-7 or SUN-SAT", 7),
)
_DAY, _MONTH, _WEEKDAY = 2, 3, 4
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_WEEKDAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
_NAMES = {_MONTH: dict(enumerate(_MONTHS.split(), 1)), _WEEKDAY: dict(enumerate(_WEEKDAYS.split()))}
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


class Cron:
    """Five cron fields, or a name like `@daily`, read on the clocks of an IANA time zone.

    A time that the clocks skip ticks once, right after the jump, and a time that they repeat ticks the
    first time only. A schedule for every hour instead ticks whenever the clocks show one of its times.
    """

    def __init__(self, expression: str, timezone: str = "UTC") -> None:
        self.expression, self.timezone = expression, timezone
        self._pattern = _parse(expression)
        self._zone = zone(timezone)

    def __repr__(self) -> str:
        return f"Cron({self.expression!r}, {self.timezone!r})"

    @property
    def words(self) -> str:
        """For example "At 09:00 on Monday through Friday (Europe/Berlin)"."""
        return f"{CronSim(self._pattern.fields, _ANY_TIME).explain()} ({self.timezone})"

    def after(self, moment: datetime) -> datetime:
        """The first tick strictly after `moment`, in UTC."""
        if moment.utcoffset() is None:
            raise Invalid(f'cron: the time {moment.isoformat()} needs a zone, as in "2030-01-31T09:00:00Z"')
        # At either end of the calendar, a conversion between zones overflows.
        if 1 < moment.year <= _LAST_YEAR:
            tick = self._next(moment.astimezone(UTC))
            if tick is not None and tick.year <= _LAST_YEAR:
                return tick
        raise Invalid(
            f"cron: {quoted(self.expression)} has no next time after {moment.isoformat()}:"
            f" schedules cover the years 2 to {_LAST_YEAR}"
        )

    def _next(self, moment: datetime) -> datetime | None:
        local = moment.astimezone(self._zone)
        # In the first pass of a repeated hour, earlier clock times are still to come again.
        start = local.replace(tzinfo=None) - (local.replace(fold=1).astimezone(UTC) - moment)
        repeats: list[datetime] = []
        for clock_time in CronSim(self._pattern.fields, start):
            first = clock_time.replace(tzinfo=self._zone, fold=0).astimezone(UTC)
            second = clock_time.replace(tzinfo=self._zone, fold=1).astimezone(UTC)
            if second < first:  # the clocks skip this time
                if self._pattern.every_hour:
                    continue
                first = _jump(self._zone, second, first)
            elif self._pattern.every_hour and second > moment:
                repeats.append(second)
            if first > moment:
                return min([first, *repeats])
        return None


def _jump(rules: ZoneInfo, before: datetime, after: datetime) -> datetime:
    """The instant between these two at which the zone's clocks change."""
    new_offset = after.astimezone(rules).utcoffset()

    def has_jumped(seconds: int) -> bool:
        return (before + timedelta(seconds=seconds)).astimezone(rules).utcoffset() == new_offset

    span = range(int((after - before).total_seconds()))
    return before + timedelta(seconds=bisect.bisect_left(span, True, key=has_jumped))


@dataclass(frozen=True, slots=True)
class _Pattern:
    fields: str
    every_hour: bool


@lru_cache(maxsize=16_384)
def _parse(expression: str) -> _Pattern:
    def refusal(cause: str) -> Invalid:
        return Invalid(f"cron: {quoted(expression)} {cause}. For example, {_EXAMPLE}")

    if len(expression) > _MAX_LENGTH:
        raise refusal(f"is longer than {_MAX_LENGTH} characters")
    text = expression.strip()
    fields = _NAMED.get(text.lower(), text).split()
    if fields and fields[0].startswith("@"):
        raise refusal(f"is not one of {', '.join(_NAMED)}")
    if len(fields) != len(_FIELDS):
        names = ", ".join(name for name, _, _ in _FIELDS)
        raise refusal(f"needs five fields ({names}) and has {len(fields)}")
    for position, field in enumerate(fields):
        if fault := _fault(position, field):
            raise refusal(fault)
        fields[position] = _plainly(position, field)
    try:
        ticks = CronSim(" ".join(fields), _ANY_TIME)
        next(ticks)
    except (CronSimError, StopIteration):
        raise refusal("never matches: no date has that day and month") from None
    return _Pattern(" ".join(fields), every_hour=len(ticks.hours) == 24)


def _plainly(position: int, field: str) -> str:
    """The field as cronsim takes it: without `?`, whole names, or a range that goes past the field's end."""
    if field == "?" and position in (_DAY, _WEEKDAY):
        return "*"
    field = field.upper()
    for number, name in _NAMES.get(position, {}).items():
        field = re.sub(rf"\b({name}|{name[:3]})\b", str(number), field)
    return ",".join(_unwrapped(position, term) for term in field.split(","))


def _unwrapped(position: int, term: str) -> str:
    """FRI-MON is Friday to Sunday, and Monday."""
    if not (found := re.fullmatch(r"([0-9]{1,2})-([0-9]{1,2})(?:/([1-9][0-9]?))?", term)):
        return term
    start, end, step = (int(each or 1) for each in found.groups())
    # Sunday is both 0 and 7, and here it ends the week.
    lowest, highest = int(position >= _DAY), _FIELDS[position][2] - (position < _DAY)
    if (
        not (end < start <= highest)
        or (position == _DAY and step > 1)
        or (end < lowest and position != _WEEKDAY)
    ):
        return term
    runs = [run for run in (range(start, highest + 1), range(lowest, end + 1)) if run]
    if step > 1:
        return ",".join(map(str, [number for run in runs for number in run][::step]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _fault(position: int, field: str) -> str | None:
    """What is wrong with one field, taken alone."""
    name, values, longest_step = _FIELDS[position]
    try:
        CronSim(
            " ".join(_plainly(position, field) if n == position else "*" for n in range(len(_FIELDS))),
            _ANY_TIME,
        )
    except CronSimError:
        return f"has a bad {name}, {quoted(field)}: use *, {values}, or lists, ranges and steps"
    if any(int(step) > longest_step for step in re.findall(r"/([0-9]+)", field)):
        return (
            f"has a step above {longest_step} in its {name}, and a step cannot reach beyond its field:"
            ' for an interval, use "every"'
        )
    return None
