"""Sending claimed timers to the dispatch queues."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Final

from duly.core.decisions.rate import Rates, Turn
from duly.core.model.messages import Dispatch
from duly.core.model.timer import Timer
from duly.engine.store.context import Context
from duly.ports import Queues, Unavailable

EARLY_ARRIVAL: Final = 0.3
"""A message arrives at least this early, so that the executor has read the job by the fire time."""


@dataclass(frozen=True)
class Ready:
    """A timer with the moment for its dispatch."""

    timer: Timer
    turn: Turn
    rate_delay: float = 0
    lead: float = 0
    booked: Rates = field(default_factory=dict)

    def dispatch(self, now: float) -> Dispatch:
        return Dispatch(
            timer=self.timer.key,
            owner=self.timer.owner,
            job=self.timer.job,
            run_id=self.timer.run_id,
            priority=self.timer.priority,
            wake=round(self.turn.at, 3),
            sent_at=round(now, 3),
            granted_under=self.turn.under,
            lead=self.lead,
            rate_delay=self.rate_delay,
        )


def send(context: Context, queues: Queues, claimed: Sequence[Ready]) -> list[Timer]:
    """Returns the timers that could not be sent. Their claims are released, for the next sweep."""

    def release(timer: Timer) -> None:
        with suppress(Unavailable):
            context.table.replace(replace(timer, claims=timer.claims - 1, claimed_until=None))

    now = context.clock.now()
    delayed = [
        (each.dispatch(now), max(math.floor(each.turn.at - each.lead - now - EARLY_ARRIVAL), 0))
        for each in claimed
    ]
    unsent = [claimed[position].timer for position in queues.send_dispatches(delayed)] if claimed else []
    context.parallel.map(release, unsent)
    return unsent
