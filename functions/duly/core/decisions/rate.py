"""Rates as turns: each run is given a moment of its own, and a ledger records the time that is taken."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from duly.core.model.flow import FlowRate, Interval
from duly.core.model.gate import QUOTA, GateId, Ledger
from duly.core.storage.frozen import replace

HORIZON: Final = 20
"""No turn is booked more than this many seconds ahead, so that a changed rate soon applies to every run."""
TURN_TOLERANCE: Final = 1
"""A turn that is older is void, or runs that a slow queue has bunched up would break their flow's rate."""
LONGEST_LEAD: Final = 50
"""Within the sweep's look-ahead."""
MAX_INTERVALS: Final = 64
_SLACK: Final = 1e-5
"""Larger than the rounding of a stored time."""
_KEPT_PAST: Final = 5
"""An executor books a moment that has just gone by, on a clock that may be behind."""

Rates = dict[GateId, float]
"""Runs per second."""


@dataclass(frozen=True)
class Turn:
    at: float
    under: FlowRate | None = None
    """The flow's rate, if the turn is booked in that flow's ledger."""


def is_slow(rate: float) -> bool:
    """An unused turn would cost such a rate seconds or hours, so it is booked only as the attempt starts."""
    return rate * TURN_TOLERANCE < 1


def turn_at(at: float, rates: Rates) -> Turn:
    booked = (FlowRate(gate.name, rate) for gate, rate in rates.items() if gate.name and not is_slow(rate))
    return Turn(at, next(booked, None))


class Booking:
    """One ledger while turns are being taken from it."""

    def __init__(self, ledger: Ledger, rate: float, now: float) -> None:
        self._ledger, self._rate = ledger, rate
        # Turns at another rate say nothing about this one, unless it is one that rises by steps.
        rises = ledger.kind == "destination" and not is_slow(ledger.rate)
        spans = ledger.taken if ledger.rate == rate or rises else ()
        self._taken = [span for span in spans if span.end > now - _KEPT_PAST]
        self.changed = False

    def keep_last_start(self, now: float) -> None:
        """A slow rate's ledger holds attempts that started. The last counts even if the rate changes."""
        old = self._ledger.rate
        spans = [span for span in self._ledger.taken if span.start <= now + _KEPT_PAST]
        if spans and is_slow(old):
            last = spans[-1].end - 1 / old
            if last > now + _KEPT_PAST:
                # Turns that are still ahead are no starts.
                last -= math.ceil((last - now + _KEPT_PAST) * old) / old
            self._taken = [Interval(last, last + 1 / self._rate)]
        elif old == self._rate:
            self._taken = []

    def take_all_in_doubt(self, now: float) -> None:
        """For a ledger that was lost. Any turn in reach may have been given out."""
        reach = 1 / self._rate if is_slow(self._rate) else HORIZON + LONGEST_LEAD
        self.changed, self._taken = True, [Interval(now, now + reach)]

    def first_free(self, time: float) -> float:
        for span in self._taken:
            if time + 1 / self._rate <= span.start + _SLACK:
                break
            time = max(time, span.end)
        return time

    def take(self, time: float) -> None:
        self.changed = True
        spans = self._taken
        bisect.insort(spans, Interval(time, time + 1 / self._rate))
        # A gap too short for a turn is as good as taken.
        for at in range(len(spans) - 1, 0, -1):
            if spans[at].start - spans[at - 1].end < 1 / self._rate - _SLACK:
                self._join(at)

    def give_back(self, time: float) -> None:
        self.changed, end = True, time + 1 / self._rate
        parts = [
            part
            for span in self._taken
            for part in (span._replace(end=min(span.end, time)), span._replace(start=max(span.start, end)))
        ]
        self._taken = [part for part in parts if part.end - part.start > _SLACK]

    def forget_before(self, time: float) -> None:
        """Frees each turn that began before that time."""
        rate = self._rate
        rest = [
            span._replace(start=span.start + math.ceil(max(time - span.start, 0) * rate) / rate)
            for span in self._taken
        ]
        self._taken = [span for span in rest if span.end - span.start > _SLACK]

    def ledger(self) -> Ledger:
        spans = self._taken
        while len(spans) > MAX_INTERVALS:
            if self._ledger.gate == QUOTA:
                # A quota errs toward letting work through: a slow flow's scattered turns must not fill it.
                spans.pop()
            else:
                self._join(min(range(1, len(spans)), key=lambda at: spans[at].start - spans[at - 1].end))
        taken = tuple(Interval(round(span.start, 6), round(span.end, 6)) for span in spans)
        return replace(self._ledger, rate=self._rate, taken=taken)

    def _join(self, at: int) -> None:
        earlier, later = self._taken[at - 1 : at + 1]
        self._taken[at - 1 : at + 1] = [Interval(earlier.start, max(earlier.end, later.end))]


def first_free(bookings: Sequence[Booking], time: float) -> float:
    """The first moment from `time` on that every rate has free."""
    while (free := max((booking.first_free(time) for booking in bookings), default=time)) > time:
        time = free
    return time


def lead_after(lead: float, late: float) -> int:
    """Enough to be in time if the queue stays as slow. It grows by steps, as an executor waits it out."""
    return math.ceil(min(lead + late + 1, 2 * lead + 4, LONGEST_LEAD))
