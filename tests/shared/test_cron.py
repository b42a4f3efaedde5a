import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from jobyard.cron import Cron
from jobyard.errors import Invalid

at = datetime.fromisoformat
MINUTE = timedelta(minutes=1)
DAY = timedelta(days=1)


def ticks(cron, moment, count):
    return [moment := cron.after(moment) for _ in range(count)]


@pytest.mark.parametrize(
    ("expression", "zone", "after", "expected"),
    [
        ("0 20 * * *", "Europe/Paris", "2022-10-30T00:00Z", "2022-10-30T19:00Z"),
        ("30 * * * *", "Europe/Helsinki", "2017-10-29T01:45Z", "2017-10-29T02:30Z"),
        ("0 9 * * mon-fri", "Europe/Berlin", "2026-01-02T10:00+01:00", "2026-01-05T08:00Z"),
        ("* * * * *", "UTC", "2026-01-01T00:00Z", "2026-01-01T00:01Z"),
        ("* * * * *", "UTC", "2026-01-01T00:00:59.999999Z", "2026-01-01T00:01Z"),
        ("0 0 29 2 *", "UTC", "2096-03-01T00:00Z", "2104-02-29T00:00Z"),
        ("0 0 L * *", "UTC", "2028-02-01T00:00Z", "2028-02-29T00:00Z"),
        ("*/60 * * * *", "UTC", "2026-01-01T00:00Z", "2026-01-01T01:00Z"),
        (" @Daily\n", "Asia/Kathmandu", "2026-01-01T00:00Z", "2026-01-01T18:15Z"),
        ("@weekly", "UTC", "2026-01-01T00:00Z", "2026-01-04T00:00Z"),
    ],
)
def test_the_next_tick_is_strictly_later_and_in_utc(expression, zone, after, expected):
    tick = Cron(expression, zone).after(at(after))
    assert (tick, tick.tzinfo) == (at(expected), UTC)


@pytest.mark.parametrize("expression", ["0 2 * * *", "30 2 * * *", "*/10 2 * * *", "0 */2 * * *"])
def test_a_time_that_the_clocks_skip_runs_once_right_after_the_jump(expression):
    first, second = ticks(Cron(expression, "America/New_York"), at("2013-03-10T05:00Z"), 2)
    assert first == at("2013-03-10T07:00Z")
    assert second >= at("2013-03-10T08:00Z")


def test_a_time_that_the_clocks_repeat_runs_once():
    cron = Cron("30 2 * * *", "Europe/Berlin")
    assert ticks(cron, at("2025-10-25T12:00Z"), 2) == [at("2025-10-26T00:30Z"), at("2025-10-27T01:30Z")]
    assert cron.after(at("2025-10-26T01:10Z")) == at("2025-10-27T01:30Z")


@pytest.mark.parametrize("expression", ["@hourly", "30 * * * *", "30 0-23 * * *"])
@pytest.mark.parametrize("evening", ["2025-03-29T20:00Z", "2025-10-25T20:00Z"])
def test_a_schedule_for_every_hour_runs_every_real_hour(expression, evening):
    times = ticks(Cron(expression, "Europe/Berlin"), at(evening), 10)
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(hours=1)}


def test_a_day_of_the_month_and_a_day_of_the_week_mean_either():
    assert [tick.day for tick in ticks(Cron("0 0 13 * FRI"), at("2026-01-01T00:00Z"), 4)] == [2, 9, 13, 16]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("0 0 31 2 *", "never matches"),
        ("0 0 */31 2 MON#3", "never matches"),
        ("", "five fields"),
        ("0 0 9 * * *", "and has 6"),
        ("*/90 * * * *", "step above 60 in its minute"),
        ("*/0 * * * *", "bad minute"),
        ("0 24 * * *", 'bad hour, "24": use *, 0-23'),
        ("? 0 * * MON", "bad minute"),
        ("0 0 * * FRI-MOON", "bad day of the week"),
        ("0 0 28-3/2 * *", "bad day of the month"),
        ("0 0 * 11-0 *", "bad month"),
        ("0 0 * \x1b\0 *", r'bad month, "\x1b\x00"'),
        ("@reboot", "@daily"),
        pytest.param("1," * 5000 + "1 * * * *", "longer than", id="10 kB"),
    ],
)
def test_a_bad_expression_is_refused_with_the_cause_and_an_example(expression, cause):
    with pytest.raises(Invalid, match=r'^cron: .*"0 9 \* \* MON-FRI"') as refusal:
        Cron(expression)
    assert cause in str(refusal.value)
    assert len(str(refusal.value)) < 400


@pytest.mark.parametrize(
    ("zone", "nearest"),
    [
        ("Europe/Pariss", "Europe/Paris"),
        ("new york", "America/New_York"),
        ("utc", "UTC"),
        ("", "UTC"),
        ("../x", ""),
        ("localtime", ""),
        ("Europe", ""),
        ("a\0b", ""),
        pytest.param("x" * 10_000, "", id="10 kB"),
    ],
)
def test_a_bad_zone_is_refused_with_the_nearest_name(zone, nearest):
    with pytest.raises(Invalid, match=f'^timezone: .*the nearest is "{nearest}') as refusal:
        Cron("@daily", zone)
    assert len(str(refusal.value)) < 400


@pytest.mark.parametrize(
    "moment", ["8999-12-31T12:00Z", "9999-12-31T23:59-12:00", "0001-01-01T00:00+12:00", "2026-01-01T00:00"]
)
def test_a_moment_beyond_the_calendar_or_without_a_zone_is_refused(moment):
    with pytest.raises(Invalid, match=r"^cron: "):
        Cron("@yearly", "America/New_York").after(at(moment))


def test_a_schedule_is_put_in_words_with_its_zone():
    assert Cron("0 9 * * MON-FRI", "Europe/Berlin").words == (
        "At 09:00 on Monday through Friday (Europe/Berlin)"
    )
    assert Cron("@daily").words == "At 00:00 every day (UTC)"


def clock_changes(zone, year):
    """The start of each day of the year on which the zone's offset changes."""
    days = [datetime(year, 1, 1, tzinfo=UTC) + n * DAY for n in range(366)]
    return [a for a, b in pairwise(days) if a.astimezone(zone).utcoffset() != b.astimezone(zone).utcoffset()]


def search(clock, minutes, hours, weekdays):
    """The ticks, found by watching the clock minute by minute."""

    def matches(time):
        return time.minute in minutes and time.hour in hours and time.isoweekday() % 7 in weekdays

    if len(hours) == 24:
        return [instant for instant, shown in clock if matches(shown)]
    found, latest = [], clock[0][1]
    for instant, shown in clock:
        due = False
        while latest < shown:
            latest += MINUTE
            due = due or matches(latest)
        if due:
            found.append(instant)
    return found


def random_field(rng, size, likely):
    step = rng.randint(2, size // 2)
    some = {rng.choice(likely) if rng.random() < 0.7 else rng.randrange(size) for _ in range(3)}
    one = rng.choice(likely)
    return rng.choice(
        [
            ("*", set(range(size))),
            (f"*/{step}", set(range(0, size, step))),
            (",".join(map(str, some)), some),
            (str(one), {one}),
        ]
    )


@pytest.mark.parametrize(
    ("name", "year"),
    [
        ("Australia/Lord_Howe", 2024),  # by half an hour
        ("Pacific/Apia", 2011),  # skips a whole day
        ("Pacific/Kwajalein", 1969),  # repeats 23 hours
        ("America/Sao_Paulo", 2017),  # at midnight
        ("America/Havana", 2024),  # repeats midnight
        ("America/St_Johns", 2006),  # at 00:01, back into the day before
        ("Antarctica/Troll", 2024),  # by two hours
        ("Africa/Casablanca", 2018),  # around Ramadan too
        ("Europe/Dublin", 2024),  # winter time is the exception
        ("Pacific/Chatham", 2024),  # at 02:45
        ("Asia/Kathmandu", 1985),  # by a quarter of an hour
    ],
)
def test_ticks_around_odd_clock_changes_match_a_search_minute_by_minute(name, year):
    rng, zone = random.Random(name), ZoneInfo(name)
    days = clock_changes(zone, year)
    assert days
    for day in days:
        instants = [day - DAY + n * MINUTE for n in range(4 * 24 * 60)]
        clock = [(instant, instant.astimezone(zone).replace(tzinfo=None)) for instant in instants]
        change, before, after = next((i, a, b) for (_, a), (i, b) in pairwise(clock) if b - a != MINUTE)
        for _ in range(30):
            minute, minutes = random_field(rng, 60, [0, 1, 15, 30, 45, 59])
            hour, hours = random_field(rng, 24, [before.hour, (before + MINUTE).hour, after.hour])
            weekday, weekdays = random_field(rng, 7, [time.isoweekday() % 7 for time in (before, after)])
            cron = Cron(f"{minute} {hour} * * {weekday}", name)
            expected = search(clock, minutes, hours, weekdays)
            moments = [change + timedelta(seconds=rng.uniform(-1, 1) * s) for s in (60, 7200, 80_000) * 5]
            moments += [change, *sorted(expected[1:], key=lambda tick: abs(tick - change))[:8]]
            for moment in moments:
                tick = cron.after(moment)
                wanted = next((instant for instant in expected if instant > moment), None)
                assert tick == wanted if wanted else tick > instants[-1], (cron, moment)


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        ("0 9 * * SAT-SUN", "0 9 * * 0,6"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * FRI-MON", "0 9 * * 0,1,5,6"),
        ("0 9 * * 7-2", "0 9 * * 0-2"),
        ("0 9 * * THU-TUE/2", "0 9 * * 1,4,6"),
        ("0 9 ? * Monday-Wednesday,SAT#2", "0 9 * * 1-3,6#2"),
        ("0 9 15 * ?", "0 9 15 * *"),
        ("50-5/5 22-1 30-1 NOV-February *", "0,5,50,55 0,1,22,23 1,30,31 1,2,11,12 *"),
    ],
)
def test_the_spellings_of_other_schedulers_mean_the_same_times(spelling, plain):
    moment = datetime(2030, 1, 29, tzinfo=UTC)
    for _ in range(120):
        moment, expected = Cron(spelling).after(moment), Cron(plain).after(moment)
        assert moment == expected
    assert Cron(spelling).words
