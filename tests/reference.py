"""A slow, obvious model of schedules, to check Duly against. It shares no code with Duly or croniter.

It does what a cron daemon does: wakes each minute, looks at the clock, and asks whether the line matches.
It expects valid input, and zones whose offsets are whole minutes.
"""

import calendar
import re
from datetime import date, datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr

MINUTE = timedelta(minutes=1)
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
MACROS = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}


def occurrences(
    first: int,
    last: int,
    *,
    anchor: int = 0,
    at: int | None = None,
    delay: int | None = None,
    cron: str | None = None,
    every: int | None = None,
    timezone: str = "UTC",
    start: int | None = None,
    end: int | None = None,
    dst_gap: str = "shift",
    rrule: str | None = None,
    count: int | None = None,
    counted_from: int | None = None,
    spent: int = 0,
    on_excluded: str = "skip",
    is_closed=None,
    business_day: int | None = None,
    short_month: str = "skip",
) -> list[int]:
    """Every due time from `first` to `last`, both included, of a schedule that was set at `anchor`.

    A rule is a bare one with a `start` on a whole minute. Moves take the times from `first` to `last`
    wherever `is_closed(date)` sends them. For a business day, it must close the weekend too.
    """
    if count is not None:
        since, left = max(start or 0, counted_from or 0) or anchor, max(count - spent, 0)
        kind = {"cron": cron, "every": every, "rrule": rrule, "timezone": timezone, "dst_gap": dst_gap}
        kind |= {"business_day": business_day, "short_month": short_month, "is_closed": is_closed}
        counted = occurrences(since, last, anchor=anchor, start=start, **kind)[:left]
        if len(counted) == left:
            last = counted[-1] if left else min(since - 1, last)
    or_last = short_month == "last"
    if rrule is not None:
        line = RuleLine(
            rrule, wall_clock(start, timezone), wall_clock(last, timezone) + 180 * MINUTE, or_last
        )
        times = _cron_times(line, timezone, dst_gap, first, last)
    elif cron is not None:
        times = _cron_times(Line(cron, or_last), timezone, dst_gap, first, last)
    elif every is not None:
        times = list(range(anchor + every if start is None else start, last + 1, every))
    else:
        times = [at if delay is None else anchor + delay]
    times = [
        t for t in times if first <= t <= last and (start is None or t >= start) and (end is None or t <= end)
    ]
    if business_day:
        dates = {t: wall_clock(t, timezone).date() for t in times}
        return [t for t in times if _is_business_day(dates[t], business_day, is_closed, or_last)]
    return (
        times
        if on_excluded == "skip"
        else sorted({_moved(t, timezone, on_excluded, is_closed) for t in times})
    )


def _is_business_day(day: date, number: int, is_closed, or_last: bool) -> bool:
    month = [day.replace(day=n) for n in range(1, calendar.monthrange(day.year, day.month)[1] + 1)]
    open_days = [each for each in month if not is_closed(each)][:: 1 if number > 0 else -1][: abs(number)]
    return open_days[-1:] == [day] and (or_last or len(open_days) == abs(number))


def _moved(t: int, timezone: str, on_excluded: str, is_closed) -> int:
    reading = wall_clock(t, timezone)
    while is_closed(reading.date()):
        reading += timedelta(days=1 if on_excluded == "next" else -1)
        t = int(reading.replace(tzinfo=_zone(timezone)).timestamp())
    return t


@cache
def wall_clock(t: int, timezone: str) -> datetime:
    """What a clock on the wall shows, with no zone attached."""
    reading = datetime.fromtimestamp(t, _zone(timezone))
    return datetime.combine(reading, reading.time())  # In a third of the time that `replace` takes.


def clock_changes(timezone: str, year: int) -> list[int]:
    """For each of the year's clock changes, the first whole hour of UTC at or after it."""
    zone, january = _zone(timezone), calendar.timegm((year, 1, 1, 0, 0, 0))

    def changed(t: int, since: int) -> bool:
        return datetime.fromtimestamp(t, zone).utcoffset() != datetime.fromtimestamp(since, zone).utcoffset()

    days = [t for t in range(january, january + 365 * 86400, 86400) if changed(t + 86400, t)]
    return [t for day in days for t in range(day + 3600, day + 86401, 3600) if changed(t, t - 3600)]


@cache
def _zone(name: str) -> ZoneInfo:
    with (files("tzdata") / "zoneinfo" / name).open("rb") as file:
        return ZoneInfo.from_file(file)


def _cron_times(line: "Line | RuleLine", timezone: str, dst_gap: str, first: int, last: int) -> list[int]:
    times: set[int] = set()
    # Wake three hours early, to know which readings the clock has already shown.
    wake = first - first % 60 - 3 * 3600
    furthest = wall_clock(wake - 60, timezone)
    for t in range(wake, last + 1, 60):
        reading = wall_clock(t, timezone)
        if (line.follows_real_time or reading > furthest) and line.matches(reading):
            times.update(t + second for second in line.seconds)
        while furthest < reading:
            furthest += MINUTE
            if furthest < reading and not line.follows_real_time and dst_gap == "shift":
                times.update([t] if line.matches(furthest) else [])
    return sorted(times)


class RuleLine:
    """A recurrence rule, walked from its start by dateutil, that can say whether it matches one minute."""

    def __init__(self, text: str, start: datetime, until: datetime, or_last: bool = False) -> None:
        readings = rrulestr(text, dtstart=start).between(start, until, inc=True)
        if or_last and "BYMONTHDAY" in text:
            wanted = max(map(int, re.search(r"BYMONTHDAY=([\d,]+)", text)[1].split(",")))
            ends = rrulestr(re.sub(r"BYMONTHDAY=[\d,]+", "BYMONTHDAY=-1", text), dtstart=start)
            readings += [each for each in ends.between(start, until, inc=True) if each.day < wanted]
        self.matches = {reading.replace(second=0) for reading in readings}.__contains__
        self.seconds = {reading.second for reading in readings}
        self.follows_real_time = any(word in text for word in ("HOURLY", "MINUTELY", "SECONDLY"))


class Line:
    """A cron expression that can say whether it matches one minute."""

    def __init__(self, text: str, or_last: bool = False) -> None:
        self.or_last = or_last
        text = MACROS.get(text.strip().upper(), text.strip().upper())
        self.sunday = 1 if text.startswith("CRON(") else 0
        fields = ["0", *text[5:-1].split()] if self.sunday else [*["0", *text.split()][-6:], "*"]
        second, minute, hour, self.dates, month, self.weekdays, year = (f.replace("?", "*") for f in fields)
        self.seconds = _values(second, 0, 59)
        self.minutes = _values(minute, 0, 59)
        self.hours = _values(hour, 0, 23)
        self.months = _values(month, 1, 12, MONTHS)
        self.years = _values(year, 1970, 2199)
        self.follows_real_time = minute[0] == "*" or hour[0] == "*"
        self.matches_day = cache(self._matches_day)

    def matches(self, reading: datetime) -> bool:
        return (
            reading.minute in self.minutes and reading.hour in self.hours and self.matches_day(reading.date())
        )

    def _matches_day(self, day: date) -> bool:
        if day.month not in self.months or day.year not in self.years:
            return False
        by_date = any(_is_date(term, day, self.or_last) for term in self.dates.split(","))
        by_weekday = any(self._is_weekday(term, day) for term in self.weekdays.split(","))
        if self.dates[0] == "*" or self.weekdays[0] == "*":
            return by_date and by_weekday
        return by_date or by_weekday

    def _is_weekday(self, term: str, day: date) -> bool:
        if term == "L":
            return day.weekday() == calendar.SATURDAY
        if term.endswith("L"):
            return self._is_weekday(term[:-1], day) and (day + timedelta(days=7)).month != day.month
        if "#" in term:
            weekday, nth = term.split("#")
            return self._is_weekday(weekday, day) and (day.day + 6) // 7 == int(nth)
        numbers = _values(term, self.sunday, 7, WEEKDAYS, wrap_after=self.sunday + 6)
        return day.isoweekday() % 7 in {(number - self.sunday) % 7 for number in numbers}


def _is_date(term: str, day: date, or_last: bool) -> bool:
    length = calendar.monthrange(day.year, day.month)[1]
    if not term.startswith("L") and not term.endswith("W"):
        return day.day in {min(n, length) if or_last else n for n in _values(term, 1, 31)}
    number = term.removesuffix("W")
    wanted = length + int(number[1:] or 0) if number.startswith("L") else int(number)
    wanted = min(wanted, length) if or_last else wanted
    if not term.endswith("W") or not 1 <= wanted <= length:
        return day.day == wanted
    workdays = [n for n in range(1, length + 1) if (day.weekday() + n - day.day) % 7 < calendar.SATURDAY]
    return day.day == min(workdays, key=lambda n: abs(n - wanted))


@cache
def _values(field: str, low: int, high: int, names=(), wrap_after: int | None = None) -> set[int]:
    values: set[int] = set()
    for term in field.split(","):
        span, _, step = term.partition("/")
        words = [str(low), str(high)] if span == "*" else span.split("-")
        ends = [names.index(word) + low if word in names else int(word) for word in words]
        first, last = ends[0], high if step and len(ends) == 1 else ends[-1]
        if first <= last:
            walk = list(range(first, last + 1))
        else:
            walk = [*range(first, (wrap_after or high) + 1), *range(low, last + 1)]
        values.update(walk[:: int(step or 1)])
    return values
