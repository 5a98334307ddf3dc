"""Which days a cron expression matches. A day is a number of days since 1970-01-01."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import date, datetime, time
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from duly.core.schedule.cron.expression import LAST, Cron, NthWeekday, RelativeDate
from duly.core.schedule.times import FIRST_YEAR, LAST_YEAR

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
# Weekdays and leap years repeat every 28 years; two rounds also show the gap from one into the next.
_CYCLE_YEARS = range(2000, 2057)


class _Shape(NamedTuple):
    """All that the day fields can tell about a month. There are only 28 shapes, so answers cache well."""

    first_weekday: int
    length: int


def next_day(cron: Cron, day: int) -> int | None:
    """The first matching day at or after `day`."""
    for eve, dates in _months(cron, range(_month_of(day), _month_of_year(LAST_YEAR + 1) + 1)):
        if (index := bisect_left(dates, day - eve)) < len(dates):
            return eve + dates[index]
    return None


def previous_day(cron: Cron, day: int) -> int | None:
    """The last matching day at or before `day`."""
    for eve, dates in _months(cron, range(_month_of(day), _month_of_year(FIRST_YEAR) - 2, -1)):
        if index := bisect_right(dates, day - eve):
            return eve + dates[index - 1]
    return None


def count_days(cron: Cron, first: int, last: int) -> int:
    """Matching days from `first` to `last`, both included."""
    return sum(
        bisect_right(dates, last - eve) - bisect_left(dates, first - eve)
        for eve, dates in _months(cron, range(_month_of(first), _month_of(last) + 1))
    )


@lru_cache(maxsize=2048)
def day_gaps(cron: Cron) -> tuple[int, int] | None:
    """The fewest and the most days between two matching days, or None if there are not two."""
    gaps: set[int] = set()
    patterns: set[tuple[int, ...]] = set()
    previous = None
    for year in cron.years or _CYCLE_YEARS:
        for month in cron.months:
            eve, shape = _month(_month_of_year(year) + month - 1)
            if dates := _dates(cron, shape):
                if previous is not None:
                    gaps.add(eve + dates[0] - previous)
                previous = eve + dates[-1]
                patterns.add(dates)
    gaps.update(later - earlier for dates in patterns for earlier, later in pairwise(dates))
    return (min(gaps), max(gaps)) if gaps else None


@lru_cache(maxsize=2048)
def weekdays_of(cron: Cron) -> frozenset[int]:
    """Those on which it can match. Monday is 0."""
    return frozenset(
        (shape.first_weekday + n - 2) % 7 for shape in _sample_months() for n in _dates(cron, shape)
    )


def _months(cron: Cron, months: range) -> Iterator[tuple[int, tuple[int, ...]]]:
    """For each month that the expression allows: the day before its first, and its matching dates."""
    years = None if cron.years is None else set(cron.years)
    for number in months:
        if number % 12 + 1 in cron.months and (years is None or number // 12 in years):
            eve, shape = _month(number)
            yield eve, _dates(cron, shape)


def _month_of_year(year: int) -> int:
    return year * 12


def _month_of(day: int) -> int:
    when = date.fromordinal(day + _EPOCH_ORDINAL)
    return _month_of_year(when.year) + when.month - 1


@cache
def _month(number: int) -> tuple[int, _Shape]:
    first, following = (date(n // 12, n % 12 + 1, 1).toordinal() for n in (number, number + 1))
    return first - _EPOCH_ORDINAL - 1, _Shape(first % 7, following - first)


@lru_cache(maxsize=8192)
def _dates(cron: Cron, shape: _Shape) -> tuple[int, ...]:
    month = range(1, shape.length + 1)
    last = shape.length if cron.or_last_day else 31
    by_date = {
        *(min(day, last) for day in cron.dates),
        *(_relative_date(term._replace(day=min(term.day, last)), shape) for term in cron.relative_dates),
    }
    by_weekday = {
        *(n for n in month if (shape.first_weekday + n - 1) % 7 in cron.weekdays),
        *(_nth_weekday(term, shape) for term in cron.nth_weekdays),
    }
    matching = by_date | by_weekday if cron.either_day else by_date & by_weekday
    return tuple(n for n in month if n in matching)


def _relative_date(term: RelativeDate, shape: _Shape) -> int | None:
    day = term.day if term.day > 0 else shape.length + 1 + term.day
    if not 1 <= day <= shape.length:
        return None
    is_weekend = (shape.first_weekday + day - 1) % 7 in (0, 6)
    return _ask_croniter(f"0 0 {day}W * *", shape) if term.nearest_workday and is_weekend else day


def _nth_weekday(term: NthWeekday, shape: _Shape) -> int | None:
    # Turned so that the month starts on a Sunday: the same date, from a seventh of the questions.
    weekday = (term.weekday - shape.first_weekday) % 7
    field = f"L{weekday}" if term.nth == LAST else f"{weekday}#{term.nth}"
    return _ask_croniter(f"0 0 * * {field}", _Shape(0, shape.length))


@cache
def _ask_croniter(expression: str, shape: _Shape) -> int | None:
    """The date that one `W`, `L` or `#` term picks. Asked one at a time, as croniter mishandles mixes."""
    from croniter import croniter  # Slow to import, and most expressions never get here.

    eve = _sample_months()[shape]
    found = croniter(expression, datetime.combine(date.fromordinal(eve), time.min)).get_next(datetime)
    day = found.toordinal() - eve
    return day if day <= shape.length else None


@cache
def _sample_months() -> dict[_Shape, int]:
    """For each shape, the ordinal of the day before a real month that has it."""
    months = map(_month, range(_month_of_year(2000), _month_of_year(2028)))
    return {shape: eve + _EPOCH_ORDINAL for eve, shape in months}
