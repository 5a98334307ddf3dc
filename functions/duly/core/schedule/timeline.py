"""When a job is due: the occurrences of its schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from duly.core.errors import Invalid
from duly.core.schedule.calendars import ALL_OPEN, FURTHEST_MOVE, ClosedDays, Moves, Weekday
from duly.core.schedule.cron.wall import CronWall
from duly.core.schedule.definition import Schedule
from duly.core.schedule.occurrences import Evenly, Occurrences, Within
from duly.core.schedule.times import DAY, EARLIEST, LATEST, instant_of, utc_offset, zone
from duly.core.schedule.zoned import Counted, Zoned
from duly.core.storage.codec import stored
from duly.core.storage.frozen import replace

if TYPE_CHECKING:
    from duly.core.schedule.moving import Moved
    from duly.core.schedule.rrule.wall import RuleWall

_REACH = (FURTHEST_MOVE + 1) * DAY


@dataclass(frozen=True)
class Timeline:
    """A schedule's occurrences. `anchor` is when its rhythm was set, rounded up.

    `delay` and `every` count from the anchor, and a rule with no start from the anchor's local date.
    Excluded dates are still occurrences here unless they move, because each is recorded as a skipped run.
    """

    schedule: Schedule
    anchor: int
    counted_from: int | None = stored(None, since=2)
    """Where the rest of the count begins, unless that is the schedule's start."""
    moves: Moves | None = stored(None, since=2)
    spent: int = stored(0, since=3)
    """How much of the count earlier schedules have used."""

    @classmethod
    def set_at(cls, schedule: Schedule, now: float, closed: ClosedDays = ALL_OPEN) -> "Timeline":
        # A recurring job's first occurrence comes strictly after the moment at which it is set.
        counted_from = _floor(now) + 1 if schedule.total and schedule.begins is None else None
        if schedule.business_day and schedule.total:
            # The count begins with the first month whose business day is still to come.
            before = now if schedule.begins is None else schedule.begins - 1
            counted_from = cls(schedule, math.ceil(now), LATEST).under(closed, before)._still_to_come(before)
        return cls(schedule, math.ceil(now), counted_from).under(closed, now)

    def edited(
        self,
        schedule: Schedule,
        now: float,
        closed: ClosedDays,
        *,
        afresh: bool = False,
        anchor: int | None = None,
    ) -> "Timeline":
        """With a new schedule. It keeps past moves, and unless `afresh` the phase and count, where it can.

        A new rhythm counts from now. A rhythm or a rule that is put back counts from `anchor`.
        """
        if schedule == self.schedule and not afresh:
            return self
        old, fresh = (
            self.schedule,
            Timeline.set_at(schedule, now, closed if schedule.business_day else ALL_OPEN),
        )
        if afresh or _rhythm(old) != _rhythm(schedule):
            anchor = anchor or fresh.anchor
        elif schedule.rule and _series(old) != _series(schedule):
            anchor = anchor or self._anchor_left_to(schedule, now)
        else:
            anchor = self.anchor
        new = replace(fresh, anchor=anchor)
        new = replace(new, moves=self._moves_left_to(new, now))
        if afresh or not (old.total and schedule.total) or _has_new_start(old, schedule):
            return new.under(closed, now)
        if _series(old) == _series(schedule):
            return replace(new, counted_from=self.counted_from, spent=self.spent).under(closed, now)
        uncounted = replace(new, counted_from=LATEST).under(closed, now)
        return replace(uncounted, counted_from=uncounted._still_to_come(now), spent=self._spent_by(now))

    def restarted(self, delay: Schedule, now: float, *, is_over: bool) -> "Timeline":
        """With a delay that counts from now. A time that has come due cannot have a second run."""
        anchor = max(math.ceil(now), self.anchor)
        is_taken = self.latest(LATEST if is_over else now) == anchor + (delay.delay or 0)
        return Timeline(delay, anchor + 1 if is_taken else anchor)

    def under(self, closed: ClosedDays, settled: float) -> "Timeline":
        """With its moves worked out from this calendar. What was due up to `settled` stays as it was."""
        if step := self.schedule.step:
            closed = closed._replace(weekdays=_closed_weekdays(self.schedule, self.anchor, closed.weekdays))
            moves = _moved(self).revised(closed, step, _floor(settled), is_new=self.moves is None)
            return replace(self, moves=moves)
        return self

    def _anchor_left_to(self, new: Schedule, now: float) -> int:
        """A time on the date that this rule counts from, in the new zone, unless that is still to come."""
        if new.begins is not None:
            return self.anchor
        midnight, rules = self.rule_wall().start // DAY * DAY, zone(new.timezone)
        earliest = min(instant_of(midnight, rules), math.ceil(now))
        return min(max(self.anchor, earliest), instant_of(midnight + DAY, rules) - 1)

    def _moves_left_to(self, new: "Timeline", now: float) -> Moves | None:
        if not self.schedule.recurring or self.schedule.business_day != new.schedule.business_day:
            return None
        if new.schedule.step:
            # If it has moved nothing so far, its past stays where it was.
            return self.moves or Moves(0)
        if self.moves is None:
            return None
        # It stops moving occurrences, but one that was put off or ran early keeps its day. A pin moves
        # a whole day, so it would take occurrences from a schedule that has more of them in a day.
        if not new.schedule.recurring or len(new.times_of_day()) > len(self.times_of_day()):
            return None
        pins = _moved(self).revised(ALL_OPEN, 0, _floor(now)).pins
        return Moves(0, pins=pins) if pins else None

    def _still_to_come(self, now: float) -> int:
        """The time, before any move, from which occurrences are due after `now`."""
        if self.moves is None:
            return _floor(now) + 1
        reach = _REACH
        if self.schedule.business_day:
            now = max(now, (self.schedule.begins or EARLIEST) - 1)
        original = self.unmoved.after(now - reach)
        while original is not None and self.landing(original) <= now:
            original = self.unmoved.after(original)
        return _floor(now) + reach if original is None else original

    def _spent_by(self, now: float) -> int:
        schedule = self.schedule
        first = _count_begins(self)
        last = min(self._still_to_come(now) - 1, schedule.ends or LATEST)
        used = self.pattern().count(first, last) if first <= last else 0
        return max(min(self.spent + used, schedule.total or 0), self.spent)

    @property
    def unmoved(self) -> "Timeline":
        return replace(self, moves=None)

    def first(self) -> int | None:
        """The first occurrence of a newly set schedule. A one-off's may be in the past."""
        return self.after(self.anchor - 1 if self.schedule.recurring else -math.inf)

    def last(self) -> int | None:
        """The final occurrence of a recurring schedule that has an end or a count."""
        total = self.schedule.total
        # If earlier schedules used up the count, the final occurrence was theirs.
        has_last = self.spent < total if total else self.schedule.ends is not None
        return self.latest(LATEST) if has_last else None

    def after(self, t: float) -> int | None:
        """The first occurrence strictly after `t`."""
        return self._occurrences().earliest(*self._bounds(_floor(t) + 1, LATEST))

    def latest(self, t: float) -> int | None:
        """The last occurrence at or before `t`."""
        return self._occurrences().latest(*self._bounds(EARLIEST, _floor(t)))

    def count(self, first: int, last: int) -> int:
        """How many occurrences there are from `first` to `last`, both included."""
        return self._occurrences().count(*self._bounds(first, last))

    def nth_latest(self, t: float, n: int) -> int | None:
        """The `n`-th occurrence counting back from `t`, where the first is `latest(t)`."""
        return self._occurrences().nth_latest(*self._bounds(EARLIEST, _floor(t)), n) if n >= 1 else None

    def landing(self, original: int) -> int:
        """When an occurrence of `unmoved` is due."""
        return _moved(self).landing(original) if self.moves else original

    def moved_to(self, due: int) -> list[int]:
        """The occurrences of `unmoved` that were moved to this time."""
        return _moved(self).moved_to(due) if self.moves else []

    def next_look(self, t: float) -> int | None:
        """When to read the calendar again, in case an edit has moved an occurrence to that time."""
        return _moved(self).next_look(_floor(t)) if self.moves else None

    def period(self, due: int) -> int | None:
        """Seconds from this occurrence to the next, as if there were no `end`. None if there is no next."""
        if self.schedule.cron is None and self.schedule.rrule is None and not self.moves:
            return self.schedule.every
        following = (_moved(self) if self.moves else self.pattern()).earliest(_floor(due) + 1, LATEST)
        return None if following is None else following - due

    def typical_period(self) -> int | None:
        """The shortest gap between occurrences that any calendar could leave, clock changes aside."""
        shortest = self.usual_gaps()[0]
        if shortest is None or not self.schedule.step:
            return shortest
        times = self.times_of_day() or [0]
        on_one_day = min(later - earlier for earlier, later in pairwise([*times, times[0] + DAY]))
        return max(on_one_day, shortest - FURTHEST_MOVE * DAY)

    def longest_period(self) -> int | None:
        """The longest gap between occurrences, clock changes and moves aside."""
        return self.usual_gaps()[1]

    def times_of_day(self) -> Sequence[int]:
        """In seconds, clock changes aside. Those of `every` are right only relative to each other."""
        pattern = self.pattern()
        if isinstance(pattern, Zoned):
            return pattern.wall.times_of_day
        return range(0, DAY, math.gcd(pattern.instants.step, DAY))

    def pattern(self) -> Zoned | Evenly:
        """The occurrences before any end, count, exception or move."""
        if self.schedule.business_day is None:
            return self.stated_pattern()
        # Like the other late imports here, this spares a process whose jobs do not use the feature.
        from duly.core.schedule.business_days import once_a_month

        return once_a_month(self.stated_pattern(), self.schedule.timezone, self.schedule.business_day)

    def stated_pattern(self) -> Zoned | Evenly:
        """Before `business_day` picks from it."""
        schedule = self.schedule
        if schedule.cron is not None or schedule.rrule is not None:
            wall = self.rule_wall() if schedule.cron is None else CronWall(schedule.expression)
            return Zoned(wall, zone(schedule.timezone), schedule.dst_gap == "shift")
        if schedule.every is not None:
            origin = self.anchor + schedule.every if schedule.start is None else schedule.start
            return Evenly(range(origin, LATEST + 1, schedule.every))
        due = self.anchor + (schedule.delay or 0) if schedule.at is None else schedule.at
        return Evenly(range(due, due + 1))

    def rule_wall(self) -> "RuleWall":
        from duly.core.schedule.rrule.wall import wall_of

        rule, start, rules = self.schedule.rule, self.schedule.start, zone(self.schedule.timezone)
        assert rule is not None
        rule = replace(rule, or_last_day=True) if self.schedule.short_month == "last" else rule
        if rule.start:
            return wall_of(rule, rule.start.reading)
        if start is not None:
            return wall_of(rule, start + utc_offset(rules, start))
        return wall_of(rule, (self.anchor + utc_offset(rules, self.anchor)) // DAY * DAY)

    def usual_gaps(self) -> tuple[int | None, int | None]:
        """The shortest and the longest, clock changes and moves aside."""
        if self.schedule.recurring and isinstance(pattern := self.pattern(), Zoned):
            return pattern.wall.usual_gaps
        return self.schedule.every, self.schedule.every

    def _occurrences(self) -> Occurrences:
        if self.moves:
            # The bounds and exceptions of a business day are about the day on which it lands.
            return _bounded(_moved(self), self.schedule) if self.schedule.business_day else _moved(self)
        if self.schedule.rrule is None and self.schedule.count is None:
            return self.pattern()
        return _originals(self.unmoved)

    def _bounds(self, first: int, last: int) -> tuple[int, int]:
        # A move may take an occurrence past the start or the end.
        is_moved = self.moves or self.schedule.business_day
        start, end = (None, None) if is_moved else (self.schedule.start, self.schedule.end)
        return max(first, EARLIEST, start or EARLIEST), min(last, LATEST, LATEST if end is None else end)


def _rhythm(schedule: Schedule) -> object:
    """What counts from the anchor."""
    rule = schedule.rule
    return schedule.every, schedule.delay, rule and (rule.frequency, rule.interval)


def _series(schedule: Schedule) -> object:
    """What decides the times that a count goes through. A rule's spelling and bounds are no part of it."""
    rule = schedule.rule and replace(schedule.rule, count=None, until=None, exceptions=())
    days = schedule.business_day, schedule.short_month
    return _rhythm(schedule), rule, schedule.cron, schedule.timezone, schedule.start, schedule.dst_gap, days


def _has_new_start(old: Schedule, new: Schedule) -> bool:
    """A start that was written without an offset follows a change of zone, and is no new one."""
    if old.begins is None or new.begins is None:
        return new.begins is not None
    readings = {
        each + utc_offset(zone(s.timezone), each) for s, each in ((old, old.begins), (new, new.begins))
    }
    return old.begins != new.begins and len(readings) > 1


def _count_begins(timeline: Timeline) -> int:
    begins, resumed = timeline.schedule.begins, timeline.counted_from
    if resumed and timeline.schedule.business_day:
        return resumed
    return (resumed or timeline.anchor) if begins is None else max(begins, resumed or EARLIEST)


@lru_cache(maxsize=1024)
def _originals(timeline: Timeline) -> Occurrences:
    """Cached, so that a count is turned into a last time only once."""
    schedule, pattern = timeline.schedule, timeline.pattern()
    counted: Occurrences = pattern
    since = _count_begins(timeline)
    if total := schedule.total:
        if (left := total - timeline.spent) <= 0:
            counted = Within(pattern, EARLIEST, since - 1)
        elif isinstance(pattern, Zoned):
            counted = Counted(pattern, since, left)
        else:
            counted = Within(pattern, EARLIEST, pattern.nth_earliest(since, LATEST, left) or LATEST)
    if not schedule.business_day:
        return _bounded(counted, schedule)
    first = max((schedule.begins or EARLIEST) - _REACH, EARLIEST)
    if total and not timeline.spent and since < LATEST:
        first = since
    return Within(counted, first, min((schedule.ends or LATEST) + _REACH, LATEST))


def _bounded(occurrences: Occurrences, schedule: Schedule) -> Within:
    ends = LATEST if schedule.ends is None else min(schedule.ends, LATEST)
    return Within(occurrences, max(schedule.begins or EARLIEST, EARLIEST), ends, _holes(schedule))


@lru_cache(maxsize=256)
def _holes(schedule: Schedule) -> tuple[tuple[int, int], ...]:
    exceptions = rule.exceptions if (rule := schedule.rule) else ()
    return tuple(sorted(each.instants(schedule.timezone) for each in exceptions))


def _closed_weekdays(schedule: Schedule, anchor: int, stated: tuple[Weekday, ...]) -> tuple[Weekday, ...]:
    from duly.core.schedule.business_days import closed_weekdays

    if stated and not schedule.business_day:
        return stated
    pattern = Timeline(schedule, anchor).stated_pattern()
    return closed_weekdays(pattern, schedule.timezone, stated, counts_days=bool(schedule.business_day))


@lru_cache(maxsize=256)
def _moved(timeline: Timeline) -> "Moved":
    from duly.core.schedule.moving import Moved

    pattern, rules = timeline.pattern(), zone(timeline.schedule.timezone)
    return Moved(
        _originals(timeline.unmoved),
        pattern.readings if isinstance(pattern, Zoned) else lambda due: [due + utc_offset(rules, due)],
        rules,
        timeline.moves or Moves(step=0),
        timeline.schedule.business_day or 0,
        timeline.schedule.short_month == "last",
    )


def _floor(t: float) -> int:
    if t != t:
        raise Invalid("the time is not a number; give seconds since 1970")
    return math.floor(min(max(t, EARLIEST - 1), LATEST))
