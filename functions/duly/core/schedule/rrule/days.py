"""Which days pass a rule's BY parts. A day is a number of days since 1970-01-01.

dateutil walks from a rule's start, and searches for ever when nothing matches. So it is asked about one
year at a time, and each kind of year only once.
"""

from calendar import isleap
from datetime import MAXYEAR, date, datetime, time
from functools import cache, lru_cache
from typing import NamedTuple

from dateutil import rrule

from duly.core.schedule.rrule.parse import Rule, Weekday
from duly.core.schedule.times import date_of, day_of


class _Filter(NamedTuple):
    months: tuple[int, ...]
    weeks: tuple[int, ...]
    year_days: tuple[int, ...]
    month_days: tuple[int, ...]
    weekdays: tuple[Weekday, ...]
    week_start: int


def days_in(rule: Rule, year: int) -> list[int]:
    """In order, before INTERVAL and BYSETPOS have their say."""
    # Naming the months makes dateutil count "the second Tuesday" within each of them.
    months = rule.months or (tuple(range(1, 13)) if rule.frequency == "MONTHLY" else ())
    wanted = _Filter(months, rule.weeks, rule.year_days, rule.month_days, rule.weekdays, rule.week_start)
    first, sample = day_of(date(year, 1, 1)), _sample_years()[_kind(year)]
    days = [first + offset for offset in _offsets(wanted, sample)]
    if rule.or_last_day and rule.month_days:
        ends = (first + offset for offset in _offsets(wanted._replace(month_days=(-1,)), sample))
        return sorted({*days, *(day for day in ends if date_of(day).day < rule.month_days[-1])})
    return days


def _kind(year: int) -> tuple[int, ...]:
    """All that a rule can tell about a year. Its neighbours number the weeks that it shares with them."""
    return date(year, 1, 1).weekday(), isleap(year), isleap(year - 1), isleap(year + 1)


@cache
def _sample_years() -> dict[tuple[int, ...], int]:
    return {_kind(year): year for year in range(2001, 2029)}


@lru_cache(maxsize=4096)
def _offsets(wanted: _Filter, year: int) -> tuple[int, ...]:
    plain = [rrule.weekday(day) for day, nth in wanted.weekdays if not nth]
    numbered = [rrule.weekday(day, nth) for day, nth in wanted.weekdays if nth]
    first = datetime.combine(date(year, 1, 1), time.min)
    found: set[datetime] = set()
    # Asked apart, because dateutil takes MO,1FR to mean days that are both.
    for weekdays in [each for each in (plain, numbered) if each] or [list(rrule.weekdays)]:
        found.update(
            rrule.rrule(
                rrule.YEARLY,
                first,
                interval=MAXYEAR,  # There is no second period, so the walk ends with the year.
                bymonth=wanted.months or None,
                byyearday=wanted.year_days or None,
                bymonthday=wanted.month_days or None,
                byweekday=weekdays,
            )
        )
    # Not left to dateutil, which gives the first days of some years the wrong week.
    kept = (each for each in found if not wanted.weeks or _is_in_weeks(day_of(each), wanted))
    return tuple(sorted((moment - first).days for moment in kept))


def middle_of_week(day: int, week_start: int) -> date:
    """A week belongs to the year of its fourth day."""
    return date_of(day + 3 - (date_of(day).weekday() - week_start) % 7)


def _is_in_weeks(day: int, wanted: _Filter) -> bool:
    middle = middle_of_week(day, wanted.week_start)
    before, after = (middle - date(middle.year, 1, 1)).days, (date(middle.year, 12, 31) - middle).days
    return before // 7 + 1 in wanted.weeks or -(after // 7 + 1) in wanted.weeks
