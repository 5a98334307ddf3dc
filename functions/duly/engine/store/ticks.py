"""A quiet shard is swept every 10 s. Whoever needs it swept sooner queues the ticks in between."""

from typing import Final

from duly.core.model.messages import Tick
from duly.core.model.timer import SLOW_TICK_SECONDS, TICK_SECONDS, QuickTicks
from duly.core.storage.frozen import replace
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.unreadable import if_possible

TOO_NEAR: Final = SLOW_TICK_SECONDS + 5
"""A timer that wakes within this many seconds cannot be left to the slow ticks."""
QUEUED_AHEAD: Final = 60


def are_quick(context: Context, shard: int, seconds: float) -> bool:
    """Whether quick ticks are known to be queued for that long."""
    with if_possible(context):
        return reads.cached(context, QuickTicks(shard=shard)).until >= context.clock.now() + seconds
    return False


def keep_quick(context: Context, shard: int, seconds: float) -> None:
    """If this fails, the slow ticks still find the work."""
    if context.queues is None or are_quick(context, shard, seconds):
        return
    table, blank = context.table, QuickTicks(shard=shard)
    with if_possible(context):
        context.cache.forget(blank.key)
        before, now = table.refresh_or_reset(blank), context.clock_guard.now()
        after = replace(before, until=int(now) + QUEUED_AHEAD)
        # Written first, so that of many processes with the same idea only one sends.
        if before.until >= now + seconds or not table.replace(after):
            return
        times = range(max(before.until, int(now)) + 1, after.until + 1)
        ticks = [
            (at, max(round(at - now), 0)) for at in times if at % TICK_SECONDS == 0 and at % SLOW_TICK_SECONDS
        ]
        at_once = [(int(now), 0)] if before.until < now else []
        if context.queues.send_ticks([(Tick(shard=shard, at=at), delay) for at, delay in at_once + ticks]):
            table.replace(replace(table.refresh(blank), until=before.until))
