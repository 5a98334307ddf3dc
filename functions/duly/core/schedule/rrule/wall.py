"""A rule's matches as clock readings, with no zone. Any year is worked out without the years before it."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from duly.core.schedule.rrule.days import days_in, middle_of_week
from duly.core.schedule.rrule.parse import UNITS, Rule, Weekday
from duly.core.schedule.times import DAY, LAST_YEAR, date_of, day_of
from duly.core.storage.frozen import replace

# The gaps are measured over this many matching days, or a whole cycle of weekdays and leap years.
_SAMPLE_DAYS, _SAMPLE_YEARS = 1500, 29


class _Year(NamedTuple):
    days: Sequence[int]
    times: Sequence[Sequence[int]]  # For each day, in seconds since midnight.
    totals: Sequence[int]  # The matches before each day, and then in the whole year.

    def before(self, reading: int) -> int:
        day, second = divmod(reading, DAY)
        index = bisect_left(self.days, day)
        is_match = index < len(self.days) and self.days[index] == day
        return self.totals[index] + (bisect_left(self.times[index], second) if is_match else 0)

    def match(self, number: int) -> int:
        index = bisect_left(self.totals, number + 1) - 1
        return self.days[index] * DAY + self.times[index][number - self.totals[index]]


class RuleWall:
    """`start` is the reading from which the rule counts, and `rule` has the parts that it implies."""

    def __init__(self, rule: Rule, start: int) -> None:
        self.rule, self.start = _completed(rule, start), start
        self.real_time = rule.frequency in UNITS
        self._unit = UNITS.get(rule.frequency, DAY)
        self._by_phase: dict[int, Sequence[int]] = {}
        self._by_length: dict[int, list[tuple[int, Sequence[int]]]] = {}

    def next_reading(self, reading: int) -> int | None:
        reading = max(reading, self.start)
        for year in self._years(_year_of(reading), LAST_YEAR + 1):
            if (passed := year.before(reading)) < year.totals[-1]:
                return year.match(passed)
        return None

    def previous_reading(self, reading: int) -> int | None:
        for year in self._years(_year_of(reading), _year_of(self.start), -1):
            if passed := year.before(reading + 1):
                found = year.match(passed - 1)
                return found if found >= self.start else None
        return None

    def count_readings(self, first: int, last: int) -> int:
        first = max(first, self.start)
        years = self._years(_year_of(first), _year_of(last)) if first <= last else ()
        return sum(year.before(last + 1) - year.before(first) for year in years)

    @cached_property
    def usual_gaps(self) -> tuple[int, int]:
        if (dates := self._dates) is not self:
            times = self._within_unit
            between_days = (gap - (times[-1] - times[0]) for gap in dates.usual_gaps)
            both = [*between_days, *(later - earlier for earlier, later in pairwise(times))]
            return min(both), max(both)
        gaps: set[int] = set()
        patterns: dict[int, Sequence[int]] = {}
        previous, seen = None, 0
        for age, year in enumerate(self._years(_year_of(self.start), LAST_YEAR), 1):
            for day, times in zip(year.days, year.times, strict=True):
                if previous is not None:
                    gaps.add(day * DAY + times[0] - previous)
                previous, patterns[id(times)] = day * DAY + times[-1], times
            seen += len(year.days)
            if seen >= _SAMPLE_DAYS or (age >= _SAMPLE_YEARS and seen > 1):
                break
        gaps.update(later - earlier for times in patterns.values() for earlier, later in pairwise(times))
        return (min(gaps), max(gaps)) if gaps else (365 * DAY, 365 * DAY)

    @cached_property
    def times_of_day(self) -> Sequence[int]:
        """Every time at which some day may match."""
        if not self.real_time:
            return self._within_unit
        step = math.gcd(self.rule.interval, DAY // self._unit)
        return self._times_from(self.start // self._unit % step, step)

    @cached_property
    def _dates(self) -> "RuleWall":
        """The same days, at midnight. Jobs that differ only in their time, start or end share its work."""
        rule = self.rule
        if self.real_time or (rule.positions and len(self._within_unit) > 1):
            return self
        plain = replace(
            rule, hours=(0,), minutes=(0,), seconds=(0,), start=None, count=None, until=None, exceptions=()
        )
        first = self.start // DAY
        if rule.interval == 1:
            first = day_of(date(_year_of(self.start), 1, 1))
        return self if (plain, first * DAY) == (rule, self.start) else wall_of(plain, first * DAY)

    def _years(self, first: int, last: int, step: int = 1) -> Iterator[_Year]:
        return (_year(self, number) for number in range(first, last + step, step))

    def matches_in(self, year: int) -> Iterator[tuple[int, Sequence[int]]]:
        """Each day that may have matches, with their times."""
        if self._dates is not self:
            return ((day, self._within_unit) for day in _year(self._dates, year).days)
        rule, days = self.rule, days_in(self.rule, year)
        if self.real_time:
            return ((day, self._times_on(day)) for day in days)
        first, stop = day_of(date(year, 1, 1)), day_of(date(year + 1, 1, 1))
        if rule.frequency == "WEEKLY" and rule.positions:
            # A position counts within the whole week, which may reach into another year.
            days = [*days_in(rule, year - 1)[-6:], *days, *days_in(rule, year + 1)[:6]]
        elif rule.weeks and rule.positions:
            days = [*days_in(rule, year - 1), *days, *days_in(rule, year + 1)]
        origin = self._first_period
        periods = (list(each) for n, each in groupby(days, self._period) if (n - origin) % rule.interval == 0)
        return (
            (period[index], times)
            for period in periods
            for index, times in self._chosen(len(period))
            if first <= period[index] < stop
        )

    @cached_property
    def _first_period(self) -> int:
        day, year = self.start // DAY, _year_of(self.start)
        if not self.rule.weeks or self._period(day) >= year:
            return self._period(day)
        # Early January may end the old year's last week, which counts only if a match is left in it.
        return min([year, *(self._period(each) for each in days_in(self.rule, year) if each >= day)])

    def _period(self, day: int) -> int:
        if self.rule.frequency == "DAILY":
            return day
        if self.rule.frequency == "WEEKLY":
            return (day + date_of(0).weekday() - self.rule.week_start) // 7
        when = middle_of_week(day, self.rule.week_start) if self.rule.weeks else date_of(day)
        return when.year * 12 + when.month if self.rule.frequency == "MONTHLY" else when.year

    def _chosen(self, length: int) -> list[tuple[int, Sequence[int]]]:
        """Of a period with that many days: which of them BYSETPOS keeps, and at what times."""
        if length not in self._by_length:
            times = self._within_unit
            if self.rule.positions:
                picks = groupby(self._picks(length * len(times)), lambda pick: pick // len(times))
                self._by_length[length] = [(n, [times[i % len(times)] for i in each]) for n, each in picks]
            else:
                self._by_length[length] = [(n, times) for n in range(length)]
        return self._by_length[length]

    def _picks(self, size: int) -> list[int]:
        return sorted({n - 1 if n > 0 else size + n for n in self.rule.positions if abs(n) <= size})

    @cached_property
    def _within_unit(self) -> Sequence[int]:
        """The matches within one day, or within the hour, minute or second of a shorter rule."""
        rule, offsets = self.rule, [0]
        for size, values in ((3600, rule.hours), (60, rule.minutes), (1, rule.seconds)):
            if size < self._unit:
                offsets = [offset + size * value for offset in offsets for value in values]
        if self.real_time and rule.positions:
            offsets = [offsets[pick] for pick in self._picks(len(offsets))]
        return array("i", offsets)

    def _times_on(self, day: int) -> Sequence[int]:
        phase = (self.start - day * DAY) // self._unit % self.rule.interval
        if phase not in self._by_phase:
            self._by_phase[phase] = self._times_from(phase, self.rule.interval)
        return self._by_phase[phase]

    def _times_from(self, phase: int, step: int) -> Sequence[int]:
        rule, unit = self.rule, self._unit
        starts: Sequence[int] = range(phase * unit, DAY, step * unit)
        for size, values in ((3600, rule.hours), (60, rule.minutes), (1, rule.seconds)):
            if size >= unit and values:
                starts = [start for start in starts if start // size % 60 in values]
        return array("i", (start + offset for start in starts for offset in self._within_unit))


@lru_cache(maxsize=1024)
def wall_of(rule: Rule, start: int) -> RuleWall:
    return RuleWall(rule, start)


@lru_cache(maxsize=1024)
def _year(wall: RuleWall, number: int) -> _Year:
    matches = [(day, times) for day, times in wall.matches_in(number) if times]
    times = [each for _, each in matches]
    totals = array("i", accumulate(map(len, times), initial=0))
    return _Year(array("i", (day for day, _ in matches)), times, totals)


def _year_of(reading: int) -> int:
    return date_of(reading // DAY).year


def _completed(rule: Rule, start: int) -> Rule:
    """What a rule leaves unsaid comes from its start."""
    when, unit = date_of(start // DAY), UNITS.get(rule.frequency, DAY)
    if not (rule.weekdays or rule.month_days or rule.year_days):
        if rule.frequency == "WEEKLY" or rule.weeks:
            rule = replace(rule, weekdays=(Weekday(when.weekday(), 0),))
        elif rule.frequency == "MONTHLY":
            rule = replace(rule, month_days=(when.day,))
        elif rule.frequency == "YEARLY":
            rule = replace(rule, month_days=(when.day,), months=rule.months or (when.month,))
    return replace(
        rule,
        hours=rule.hours or ((start % DAY // 3600,) if unit > 3600 else ()),
        minutes=rule.minutes or ((start // 60 % 60,) if unit > 60 else ()),
        seconds=rule.seconds or ((start % 60,) if unit > 1 else ()),
    )
