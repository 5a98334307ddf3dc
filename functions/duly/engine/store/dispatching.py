"""Sending claimed timers to the dispatch queues."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final

from duly.core.batches import in_batches
from duly.core.decisions.rate import Rates, Turn
from duly.core.model.messages import Dispatch
from duly.core.model.timer import Timer
from duly.core.storage.frozen import replace
from duly.engine.store.context import Context
from duly.ports import Queues, Unavailable

EARLY_ARRIVAL: Final = 0.1
"""A message is due at least this early, so that the executor has read the job by the fire time."""
EARLY_FOR_A_TURN: Final = 0.3
"""A flow's turn that is reached late is lost, which costs more than the executor's wait."""
PER_MESSAGE: Final = 5
"""Dispatches. A batch of ten messages is then a second's work for a busy executor."""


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


def send(context: Context, queues: Queues, claimed: Sequence[Ready], per_message: int = 1) -> list[Timer]:
    """Returns the timers that could not be sent. Their claims are released, for the next sweep."""

    def release(timer: Timer) -> None:
        with suppress(Unavailable):
            context.table.replace(replace(timer, claims=timer.claims - 1, claimed_until=None))

    now = context.clock.now()
    # Those that would arrive together share a message, and so an invocation.
    alike = defaultdict[tuple[int, str, str], list[Ready]](list)
    for each in claimed:
        early = EARLY_FOR_A_TURN if each.turn.under else EARLY_ARRIVAL
        delay = max(math.floor(each.turn.at - each.lead - now - early), 0)
        alike[delay, each.timer.priority, each.timer.namespace].append(each)
    shares = [
        (share, delay) for (delay, *_), group in alike.items() for share in in_batches(group, per_message)
    ]
    delayed = [
        (replace(first.dispatch(now), others=tuple(each.dispatch(now) for each in others)), delay)
        for (first, *others), delay in shares
    ]
    refused = queues.send_dispatches(delayed) if claimed else []
    unsent = [each.timer for position in refused for each in shares[position][0]]
    context.parallel.map(release, unsent)
    return unsent
