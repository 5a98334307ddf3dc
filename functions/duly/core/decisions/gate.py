"""When a gate is awake, and how much of a wait it answers for.

Those who join a gate or open it only make sure that it stays awake until their own commit has landed.
That takes a write about once a minute, so a burst of runs does not fight over the gate's row.
"""

import math
from dataclasses import dataclass, field
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.rate import HORIZON, Rates
from duly.core.model.gate import Gate
from duly.core.storage.frozen import replace

AWAKE_FOR: Final = 120
_DROWSY: Final = AWAKE_FOR // 4
"""A gate may fall asleep this long before its `until`, and wakes this long before anything can pass."""
_COMMIT_LANDS: Final = 15
LONGEST_SLEEP: Final = 3600


@dataclass(frozen=True)
class Terms:
    """What a gate lets through now."""

    open: bool = True
    rates: Rates = field(default_factory=dict)
    concurrency: int | None = None
    opens_at: float = math.inf
    """When a closed gate opens by itself."""
    horizon: float = HORIZON
    probing: bool = False
    """The waiters take turns, since each is likely to come back."""


def stays_awake(gate: Gate, now: float) -> bool:
    return gate.asleep_until is None and gate.until >= now + AWAKE_FOR / 2


def keep_awake(draft: Draft, gate: Gate, *, by_rate: bool = False, lead: float = 0) -> Gate:
    now, kept = draft.now, gate
    if _has_lapsed(gate, now):
        kept = replace(kept, limited_since=None, full=False, lead=0)
    if not stays_awake(gate, now):
        # The lead shrinks by itself, because nothing shows that a queue has become quick again.
        kept = replace(kept, until=math.ceil(now + AWAKE_FOR), asleep_until=None, lead=max(kept.lead - 2, 0))
        # Filed again each time, so that it stays among the buckets that every sweep reads.
        kept = draft.arm_row(kept, now)
    kept = replace(
        kept, limited_since=kept.limited_since or (now if by_rate else None), lead=max(kept.lead, lead)
    )
    return gate if kept == gate else draft.put(kept)


def keep_closed(draft: Draft, gate: Gate) -> Gate:
    """For one who found it closed. Whoever opens it will wake it, unless they looked before it was there."""
    if gate.asleep_until or stays_awake(gate, draft.now):
        return gate
    until = max(gate.until, math.ceil(draft.now + _DROWSY + _COMMIT_LANDS))
    since = None if _has_lapsed(gate, draft.now) else gate.limited_since
    return draft.arm_row(replace(gate, until=until, asleep_until=draft.now, limited_since=since), draft.now)


def rest(draft: Draft, gate: Gate, next_chance: float, *, by_rate: bool) -> Gate:
    """After a step that left waiters. Unless something changes, none can pass before `next_chance`."""
    if next_chance < draft.now + 2 * _DROWSY:
        return keep_awake(draft, gate, by_rate=by_rate)
    if gate.until > draft.now + _DROWSY:
        return gate
    wake = round(min(next_chance - _DROWSY, draft.now + LONGEST_SLEEP), 3)
    return draft.arm_row(replace(gate, asleep_until=wake), wake)


def rate_delay(gate: Gate, wake: float, now: float, start: float) -> float:
    """How much of the wait from `wake` to `start` is a rate's doing, and not an outage's."""
    since = None if _has_lapsed(gate, now) else gate.limited_since
    return round(max(start - max(wake, since or now), 0), 3)


def _has_lapsed(gate: Gate, now: float) -> bool:
    """Nothing has waited at it lately, or Duly has been down."""
    return max(gate.until, (gate.asleep_until or 0) + _DROWSY) <= now
