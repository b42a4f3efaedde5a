"""Cron schedules: checking one, its next tick, and the schedule in words.

cronsim only ever sees times without a zone. What a clock change does to a tick is decided here, because
cronsim can step into the past in a repeated hour and drops some of the times that the clocks skip.
"""

import bisect
import difflib
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from jobyard.errors import Invalid
from jobyard.names import quoted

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
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


class Cron:
    """Five cron fields, or a name like `@daily`, read on the clocks of an IANA time zone.

    A time that the clocks skip ticks once, right after the jump, and a time that they repeat ticks the
    first time only. A schedule for every hour instead ticks whenever the clocks show one of its times.
    """

    def __init__(self, expression: str, timezone: str = "UTC") -> None:
        self.expression, self.timezone = expression, timezone
        self._pattern = _parse(expression)
        self._zone = _zone(timezone)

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


def _jump(zone: ZoneInfo, before: datetime, after: datetime) -> datetime:
    """The instant between these two at which the zone's clocks change."""
    new_offset = after.astimezone(zone).utcoffset()

    def has_jumped(seconds: int) -> bool:
        return (before + timedelta(seconds=seconds)).astimezone(zone).utcoffset() == new_offset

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
    try:
        ticks = CronSim(" ".join(fields), _ANY_TIME)
        next(ticks)
    except (CronSimError, StopIteration):
        raise refusal("never matches: no date has that day and month") from None
    return _Pattern(" ".join(fields), every_hour=len(ticks.hours) == 24)


def _fault(position: int, field: str) -> str | None:
    """What is wrong with one field, taken alone."""
    name, values, longest_step = _FIELDS[position]
    try:
        CronSim(" ".join(field if n == position else "*" for n in range(len(_FIELDS))), _ANY_TIME)
    except CronSimError:
        return f"has a bad {name}, {quoted(field)}: use *, {values}, or lists, rising ranges and steps"
    if any(int(step) > longest_step for step in re.findall(r"/([0-9]+)", field)):
        return (
            f"has a step above {longest_step} in its {name}, and a step cannot reach beyond its field:"
            ' for an interval, use "every"'
        )
    return None


@cache
def _zone(name: str) -> ZoneInfo:
    # ZoneInfo alone opens any file under the system's zone folder, "localtime" too.
    if name not in _zone_names():
        raise Invalid(
            f'timezone: {quoted(name)} is not an IANA zone name like "Europe/Berlin" or "UTC":'
            f' the nearest is "{_nearest_zone(name)}"'
        )
    return ZoneInfo(name)


@cache
def _zone_names() -> frozenset[str]:
    from importlib.resources import files  # slow to import, and most programs have no cron schedule

    return frozenset(files("tzdata").joinpath("zones").read_text("utf-8").split()) - {"Factory"}


def _nearest_zone(name: str) -> str:
    # People often give the city alone.
    spellings = {zone.rpartition("/")[2].lower(): zone for zone in sorted(_zone_names())}
    spellings |= {zone.lower(): zone for zone in _zone_names()}
    wanted = name[:80].strip().lower().replace(" ", "_")
    nearest = difflib.get_close_matches(wanted, spellings, n=1, cutoff=0.5)
    return spellings[nearest[0]] if nearest else "UTC"
