"""Keeps one host that hangs from taking every executor of the long lane."""

import math
from typing import Final

from duly.core.decisions.room import drain_time
from duly.core.model.executor_status import REPORT_EVERY, SEATS, Seat
from duly.core.storage.frozen import replace
from duly.core.storage.rows import ABSENT, ANY
from duly.engine.firing.room import Room
from duly.engine.store.context import Context
from duly.engine.store.table import TRIES
from duly.engine.store.unreadable import if_possible

SLOW: Final = 3
"""An attempt that has lasted this long counts as keeping its executor."""
HANDOVER: Final = 4
"""An executor whose targets answer promptly is gone this long after it starts to drain."""
LIFE: Final = 3 * REPORT_EVERY
"""Of a seat that is not renewed."""


class Seating:
    """One executor's seat, and what it knows of the others'.

    Whoever takes the last seat is the *spare*, until another leaves. It starts nothing that an
    earlier executor could, and nothing for a destination that is keeping one.
    """

    def __init__(self, context: Context, room: Room, deadline: float) -> None:
        """`deadline` is on the monotonic clock."""
        self._context, self._room, self._drains = context, room, deadline - drain_time("long")
        self._own = Seat(number=0, holder=context.ids.new(), drains_at=self._dated(self._drains))
        self._others: list[Seat] = []
        self._seated = self._spare = False
        self._tend_at = self._renew_at = -math.inf

    def tend(self) -> None:
        """Without the table, an executor works as if it were not the spare."""
        clock = self._context.clock
        if clock.monotonic() >= self._tend_at:
            self._tend_at = clock.monotonic() + 1
            with if_possible(self._context):
                self._renew() if self._seated else self._sit()
            others = self._others if self._spare else []
            free_in = min((seat.free_at for seat in others), default=0) - clock.now()
            self._room.barred = {mark: free_in for seat in others for mark in seat.kept_by}
            self._room.backlogged = {mark for seat in others for mark in seat.filled_by}

    def leave(self) -> None:
        if self._seated:
            self._context.table.discard(self._own.key)

    def stands_back(self) -> bool:
        now = self._context.clock.now()
        return self._spare and any(
            seat.number < self._own.number and seat.drains_at > now for seat in self._others
        )

    def all_are_draining(self) -> bool:
        """And so nobody else is about to receive what waits in the queue. Tells the room for how long."""
        with if_possible(self._context):
            self._look()
            latest = max(seat.drains_at for seat in (self._own, *self._others))
            clock = self._context.clock
            if self._is_full() and latest + HANDOVER < clock.now():
                first = min((seat.free_at for seat in self._others), default=math.inf)
                self._room.another_free_at = first - clock.now() + clock.monotonic()
                return True
        return False

    def _sit(self) -> None:
        for _ in range(TRIES):
            revisions = self._look()
            # Executors that start together choose the same number, so only one of them gets it.
            number = max((seat.number for seat in self._others), default=0) + 1
            if self._write(number, revisions.get(number, ABSENT)):
                self._seated, self._spare = True, self._is_full()
                return

    def _renew(self) -> None:
        changed = self._room.kept_by(SLOW) != self._own.kept_by
        is_due = changed or self._context.clock.monotonic() >= self._renew_at
        if is_due or self._spare:
            self._look()
        if is_due and self._seated:
            self._write(self._own.number, ANY)

    def _write(self, number: int, revision: str) -> bool:
        clock = self._context.clock
        seat = replace(
            self._own,
            number=number,
            revision=revision,
            # Dated afresh, so that a clock which was wrong for a moment misleads nobody for long.
            drains_at=self._dated(self._drains),
            kept_by=self._room.kept_by(SLOW),
            filled_by=self._room.filled_by(),
            free_at=round(self._dated(self._room.busy_until)),
        )
        written = self._context.table.replace(replace(seat, expires_at=int(clock.now()) + LIFE))
        if written:
            self._own, self._renew_at = seat, clock.monotonic() + REPORT_EVERY
        return written

    def _look(self) -> dict[int, str]:
        """Returns the revision of every row, since an expired one can be written over."""
        table = self._context.table
        # A damaged row counts as expired, and is written over when its number comes up.
        seats = [
            table.read_or_reset(Seat(number=int(row.key.sort), drains_at=0, expires_at=0), row)
            for row in table.each_row(SEATS)
        ]
        now = self._context.clock.now()
        # One that was left by a clock which ran ahead would be believed for as long.
        live = [seat for seat in seats if 0 < (seat.expires_at or 0) - now < 2 * LIFE]
        self._others = [seat for seat in live if seat.holder != self._own.holder]
        if any(seat.number == self._own.number for seat in self._others):
            # It expired and was taken. Two in one seat would count as one, and hide that the lane is full.
            self._seated = self._spare = False
        if not self._is_full() or any(seat.number > self._own.number for seat in self._others):
            self._spare = False
        return {seat.number: seat.revision for seat in seats}

    def _dated(self, monotonic: float) -> float:
        clock = self._context.clock
        return round(monotonic - clock.monotonic() + clock.now(), 3)

    def _is_full(self) -> bool:
        return len(self._others) + 1 >= self._context.settings.long_executors
