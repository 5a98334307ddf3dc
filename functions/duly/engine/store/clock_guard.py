"""Keeps a function whose clock is wrong from acting on it."""

from typing import Final

from duly.core.metrics import Metric
from duly.core.model.timer import Shard
from duly.engine.store.table import Table
from duly.ports import Clock, Telemetry, Unavailable

MAX_CLOCK_SKEW: Final = 2
MAX_CLOCK_STEP: Final = 0.5


class ClockOff(Unavailable):
    """This machine's clock disagrees with AWS's by seconds."""


class ClockGuard:
    def __init__(self, clock: Clock, table: Table, telemetry: Telemetry) -> None:
        self._clock, self._table, self._telemetry = clock, table, telemetry
        self._offset = clock.now() - clock.monotonic()

    def now(self) -> float:
        """The time, if the store's last reply did not contradict it. Call it after a read."""
        while abs((offset := self._clock.now() - self._clock.monotonic()) - self._offset) > MAX_CLOCK_STEP:
            # The clock has been set, and only a call made since then can vouch for it. Any read will do.
            self._table.row(Shard.key_of(0))
            self._check_skew()
            self._offset = offset
        self._check_skew()
        return self._clock.now()

    def _check_skew(self) -> None:
        skew = self._table.store.clock_skew()
        if abs(skew) > MAX_CLOCK_SKEW:
            self._telemetry.measure(Metric.CLOCK_SKEW, abs(skew))
            self._telemetry.warn("clock_off", seconds=round(skew, 1))
            raise ClockOff(f"this machine's clock is {abs(skew):.0f} s {'ahead' if skew > 0 else 'behind'}")
