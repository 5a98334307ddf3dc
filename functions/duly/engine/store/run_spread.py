"""Spreading a busy namespace's lists of runs over more partitions, while a quiet one's stay in one."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Final

from duly.core.model.timer import Timer
from duly.core.storage.frozen import replace
from duly.engine.store import reads
from duly.engine.store.context import Context
from duly.engine.store.unreadable import if_possible

RUNS_UNSPREAD: Final = 450
"""Per second. A partition takes 1,000 writes, and a run that waits is added to its list and then removed."""
RUNS_PER_PARTITION: Final = 150
"""As for a shard. It is low because DynamoDB may hash several of these to one partition of its own."""
SPREAD_FOR: Final = 600
"""Seconds from when a sweep sees the load. Half way through, one that still sees it extends the spread."""


def run_partitions(context: Context, namespace: str) -> int:
    """How many a writer may choose from. Readers go by the same row, so they know of each one."""
    return reads.namespace(context, namespace).run_partitions(context.clock.now())


def _widen(context: Context, name: str, partitions: int, now: float) -> None:
    namespace = reads.namespace(context, name)
    if namespace.run_partitions(now + SPREAD_FOR / 2) < partitions:
        context.table.replace(
            replace(namespace, spread=namespace.spread.widened(partitions, now + SPREAD_FOR))
        )
        context.cache.forget(namespace.key)


class LoadWatch:
    """Timers are dealt evenly to the shards, so one sweep's share tells each namespace's whole load.

    A sweep sees most timers a minute before they wake, which is in time to spread the lists for a burst.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._per_second = Counter[tuple[str, int]]()

    def see(self, timers: Iterable[Timer], now: float) -> None:
        context, peaks = self._context, Counter[str]()
        for timer in timers:
            # Whatever is overdue will start at once.
            namespace, second = timer.namespace, int(timer.wake if timer.claims else max(timer.wake, now))
            self._per_second[namespace, second] += 1
            peaks[namespace] = max(peaks[namespace], self._per_second[namespace, second])
        for namespace, peak in peaks.items():
            needed = min(_partitions_for(peak * context.settings.shards), _most(context))
            # Nothing here may hold up the sweep. The next one sees the same load.
            with if_possible(context):
                if needed > 1:
                    _widen(context, namespace, needed, now)


def _partitions_for(runs_per_second: int) -> int:
    return 1 if runs_per_second <= RUNS_UNSPREAD else math.ceil(runs_per_second / RUNS_PER_PARTITION)


def _most(context: Context) -> int:
    return _partitions_for(context.settings.shards * RUNS_PER_PARTITION)
