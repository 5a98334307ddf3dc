"""The occurrences of a cron expression or a rule in a zone, by Debian cron's rule for clock changes."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol
from zoneinfo import ZoneInfo

from duly.core.schedule.stretches import Stretch, stretch_at, stretches
from duly.core.schedule.times import DAY, LATEST


class Wall(Protocol):
    """Matches clock readings, with no zone. A reading is seconds since 1970-01-01 00:00 on that clock."""

    @property
    def real_time(self) -> bool:
        """It fires twice in a repeated hour, and never for a gap."""

    @property
    def usual_gaps(self) -> tuple[int, int]:
        """The shortest and the longest gap between matches, in seconds."""

    @property
    def times_of_day(self) -> Sequence[int]: ...
    def next_reading(self, reading: int) -> int | None: ...
    def previous_reading(self, reading: int) -> int | None: ...
    def count_readings(self, first: int, last: int) -> int: ...


@dataclass(frozen=True)
class Zoned:
    """Each method looks at the instants from `first` to `last`, both included."""

    wall: Wall
    rules: ZoneInfo
    shift: bool  # A fixed time inside a gap fires as the gap ends, instead of being dropped.

    def earliest(self, first: int, last: int) -> int | None:
        while first <= last:
            stretch = stretch_at(self.rules, first)
            if first == stretch.first and self._gains_shifted(stretch):
                return first
            if self._fires_in(stretch):
                reading = self.wall.next_reading(first + stretch.offset)
                if reading is not None and reading - stretch.offset <= min(stretch.last, last):
                    return reading - stretch.offset
            # No offset reaches a day, so everything up to a day before the next match can be passed over.
            if (reading := self.wall.next_reading(stretch.last - DAY)) is None:
                break
            first = max(stretch.last + 1, reading - DAY)
        return None

    def latest(self, first: int, last: int) -> int | None:
        while first <= last:
            stretch = stretch_at(self.rules, last)
            if self._fires_in(stretch):
                reading = self.wall.previous_reading(last + stretch.offset)
                if reading is not None and reading - stretch.offset >= max(stretch.first, first):
                    return reading - stretch.offset
            if first <= stretch.first and self._gains_shifted(stretch):
                return stretch.first
            if (reading := self.wall.previous_reading(stretch.first + DAY)) is None:
                break
            last = min(stretch.first - 1, reading + DAY)
        return None

    def count(self, first: int, last: int) -> int:
        return sum(self._count_in(stretch, first, last) for stretch in stretches(self.rules, first, last))

    def nth_latest(self, first: int, last: int, n: int) -> int | None:
        while (due := self.latest(first, last)) is not None:
            stretch = stretch_at(self.rules, due)
            here = self._count_in(stretch, first, due)
            if n <= here:
                return self._count_back(stretch, due, n)
            n, last = n - here, stretch.first - 1
        return None

    def nth_earliest(self, first: int, last: int, n: int) -> int | None:
        while (due := self.earliest(first, last)) is not None:
            stretch = stretch_at(self.rules, due)
            here = self._count_in(stretch, due, last)
            if n <= here:
                return self._count_back(stretch, min(stretch.last, last), here - n + 1)
            n, first = n - here, stretch.last + 1
        return None

    def readings(self, due: int) -> list[int]:
        """The matches that an occurrence stands for: its own reading, and any that a gap shifted to it."""
        stretch = stretch_at(self.rules, due)
        own = due + stretch.offset
        if due != stretch.first or stretch.jumped <= 0 or self.wall.real_time or not self.shift:
            return [own]
        found, reading = [], self.wall.next_reading(own - stretch.jumped)
        while reading is not None and reading <= own:
            found.append(reading)
            reading = self.wall.next_reading(reading + 1)
        return found

    def _count_back(self, stretch: Stretch, due: int, n: int) -> int:
        instants = range(due, stretch.first - 1, -1)
        return instants[bisect_left(instants, n, key=lambda t: self._count_in(stretch, t, due))]

    def _count_in(self, stretch: Stretch, first: int, last: int) -> int:
        if not self._fires_in(stretch):
            return 0
        first, last = max(first, stretch.first), min(last, stretch.last)
        shifted = first == stretch.first and self._gains_shifted(stretch)
        return shifted + self.wall.count_readings(first + stretch.offset, last + stretch.offset)

    def _fires_in(self, stretch: Stretch) -> bool:
        return self.wall.real_time or not stretch.repeated

    def _gains_shifted(self, stretch: Stretch) -> bool:
        """Whether the gap before the stretch adds an occurrence that its first instant would not have."""
        if stretch.jumped <= 0 or self.wall.real_time or not self.shift:
            return False
        reading = stretch.first + stretch.offset
        missing = self.wall.count_readings(reading - stretch.jumped, reading - 1)
        return missing > 0 and not self.wall.count_readings(reading, reading)


class Counted:
    """A pattern up to its `total`-th occurrence from `since`.

    Finding that one means a walk through every clock change before it, so it waits until it may matter.
    """

    def __init__(self, pattern: Zoned, since: int, total: int) -> None:
        self._pattern, self._since, self._total = pattern, since, total
        self._within_count = since - 1

    def earliest(self, first: int, last: int) -> int | None:
        due = self._pattern.earliest(first, last)
        return due if due is not None and self._cut(due) == due else None

    def latest(self, first: int, last: int) -> int | None:
        return self._pattern.latest(first, self._cut(last))

    def count(self, first: int, last: int) -> int:
        return self._pattern.count(first, self._cut(last))

    def nth_latest(self, first: int, last: int, n: int) -> int | None:
        return self._pattern.nth_latest(first, self._cut(last), n)

    def _cut(self, last: int) -> int:
        if self._within_count < last and not self._pattern.wall.real_time and "_final" not in vars(self):
            # Each occurrence has a reading of its own, less than a day away.
            ahead = min(2 * last - self._since, last + 366 * DAY)
            if (
                ahead < LATEST
                and self._pattern.wall.count_readings(self._since - DAY, ahead + DAY) <= self._total
            ):
                self._within_count = ahead
        return last if last <= self._within_count else min(last, self._final)

    @cached_property
    def _final(self) -> int:
        final = self._pattern.nth_earliest(self._since, LATEST, self._total)
        return LATEST if final is None else final
