"""Spreading a busy namespace's lists of runs over more partitions, while a quiet one's stay in one."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Final

from duly.core.model.run_index import RunIndex
from duly.core.model.timer import Timer
from duly.core.storage.codec import NewerFormat
from duly.engine.store.context import Context
from duly.ports import Unavailable

RUNS_UNSPREAD: Final = 450
"""Per second. A partition takes 1,000 writes, and a run that waits is added to its list and then removed."""
RUNS_PER_PARTITION: Final = 150
"""As for a shard. It is low because DynamoDB may hash several of these to one partition of its own."""


def run_partitions(context: Context, namespace: str) -> int:
    """How many a writer may choose from. Readers go by the same row, so they know of each one."""
    if _most(context) == 1:
        return 1
    blank = RunIndex(namespace=namespace)
    return context.cache.get(blank.key, lambda: context.table.refresh_or_reset(blank)).run_partitions


def _widen(context: Context, namespace: str, partitions: int) -> None:
    index = context.table.refresh_or_reset(RunIndex(namespace=namespace))
    if index.run_partitions < partitions:
        context.table.replace(replace(index, run_partitions=partitions))
    context.cache.forget(index.key)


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
            with suppress(Unavailable, NewerFormat):
                if needed > 1 and needed > run_partitions(context, namespace):
                    _widen(context, namespace, needed)


def _partitions_for(runs_per_second: int) -> int:
    return 1 if runs_per_second <= RUNS_UNSPREAD else math.ceil(runs_per_second / RUNS_PER_PARTITION)


def _most(context: Context) -> int:
    return _partitions_for(context.settings.shards * RUNS_PER_PARTITION)
