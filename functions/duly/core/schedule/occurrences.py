"""Sets of instants that can be searched and counted without listing them."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import itemgetter
from typing import Final, Protocol

MOST_OCCURRENCES: Final = 100_000
"""The greatest `count`."""
LONGEST_RULE: Final = 4000


class Occurrences(Protocol):
    """Each method looks at the instants from `first` to `last`, both included."""

    def earliest(self, first: int, last: int) -> int | None: ...
    def latest(self, first: int, last: int) -> int | None: ...
    def count(self, first: int, last: int) -> int: ...
    def nth_latest(self, first: int, last: int, n: int) -> int | None: ...


@dataclass(frozen=True)
class Evenly:
    """Occurrences a fixed time apart."""

    instants: range

    def earliest(self, first: int, last: int) -> int | None:
        return next(iter(self._within(first, last)), None)

    def latest(self, first: int, last: int) -> int | None:
        return self.nth_latest(first, last, 1)

    def count(self, first: int, last: int) -> int:
        return len(self._within(first, last))

    def nth_earliest(self, first: int, last: int, n: int) -> int | None:
        within = self._within(first, last)
        return within[n - 1] if n <= len(within) else None

    def nth_latest(self, first: int, last: int, n: int) -> int | None:
        within = self._within(first, last)
        return within[-n] if n <= len(within) else None

    def _within(self, first: int, last: int) -> range:
        origin, step = self.instants.start, self.instants.step
        return self.instants[max(0, -((origin - first) // step)) : max(0, (last - origin) // step + 1)]


class Within:
    """The part of a pattern from `first` to `last`, less the sorted `holes`."""

    def __init__(
        self, pattern: Occurrences, first: int, last: int, holes: tuple[tuple[int, int], ...] = ()
    ) -> None:
        self._pattern, self._spans = pattern, list[tuple[int, int]]()
        for low, high in holes:
            self._spans.append((first, min(low - 1, last)))
            first = max(first, high + 1)
        self._spans.append((first, last))
        self._spans = [(low, high) for low, high in self._spans if low <= high]

    def earliest(self, first: int, last: int) -> int | None:
        for low, high in self._spans[bisect_left(self._spans, first, key=itemgetter(1)) :]:
            if low > last:
                break
            if (due := self._pattern.earliest(max(low, first), min(high, last))) is not None:
                return due
        return None

    def latest(self, first: int, last: int) -> int | None:
        for low, high in reversed(self._cut(first, last)):
            if (due := self._pattern.latest(low, high)) is not None:
                return due
        return None

    def count(self, first: int, last: int) -> int:
        return sum(self._pattern.count(low, high) for low, high in self._cut(first, last))

    def nth_latest(self, first: int, last: int, n: int) -> int | None:
        for index, (low, high) in reversed(list(enumerate(self._cut(first, last)))):
            if (due := self._pattern.nth_latest(low, high, n)) is not None or index == 0:
                return due
            n -= self._pattern.count(low, high)
        return None

    def _cut(self, first: int, last: int) -> list[tuple[int, int]]:
        start = bisect_left(self._spans, first, key=itemgetter(1))
        stop = bisect_right(self._spans, last, key=itemgetter(0))
        return [(max(low, first), min(high, last)) for low, high in self._spans[start:stop] if first <= last]
