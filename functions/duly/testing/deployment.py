"""The real engine in memory, without the sweeps that would find nothing. A quiet day then costs no time."""

import heapq
import logging
import math
from dataclasses import replace
from typing import Final, cast

from duly.core.metrics import Metric
from duly.core.model.messages import Notice, Tick
from duly.core.model.timer import SLOW_TICK_SECONDS, Shard, Timer, bucket_of, is_timer
from duly.core.storage.rows import Key, Put, Write
from duly.engine.firing.claiming import LOOK_AHEAD
from duly.engine.firing.executor import Executor
from duly.engine.firing.sweeper import Sweeper
from duly.engine.store.context import Context, Settings
from duly.ports import Parallel, Queues, Targets
from duly.testing.ports import InOrder, MemoryQueues, SeededIds, VirtualClock
from duly.testing.store import MemoryStore

_log: Final = logging.getLogger("duly.testing")


class _Earliest:
    """The least of the times given for rows, among those that have not been changed or deleted since."""

    def __init__(self, store: MemoryStore) -> None:
        self._rows = store.rows
        self._heap: list[tuple[float, Key, str]] = []

    def add(self, time: float, key: Key) -> None:
        heapq.heappush(self._heap, (time, key, self._rows[key].revision))

    def __call__(self) -> float:
        while self._heap:
            time, key, revision = self._heap[0]
            if (row := self._rows.get(key)) and row.revision == revision:
                return time
            heapq.heappop(self._heap)
        return math.inf


class _WatchedStore(MemoryStore):
    def __init__(self) -> None:
        super().__init__()
        self.first_wake, self.first_claimable = _Earliest(self), _Earliest(self)

    def apply(self, write: Write) -> None:
        super().apply(write)
        if isinstance(write, Put) and is_timer(write.key):
            timer = Timer.from_row(write.row)
            self.first_wake.add(timer.wake, write.key)
            self.first_claimable.add(max(timer.wake - LOOK_AHEAD, timer.claimed_until or 0), write.key)


class _Log:
    """Duly's telemetry and its topic of notices, as Python's logging."""

    def measure(self, metric: Metric, value: float, namespace: str | None = None) -> None:
        """No alarm is watching."""

    def flush(self) -> None:
        """Nothing is held back."""

    def info(self, event: str, **fields: object) -> None:
        _log.debug("%s %s", event, fields)

    def warn(self, event: str, **fields: object) -> None:
        _log.warning("%s %s", event, fields)

    def publish(self, notice: Notice) -> None:
        _log.info("%s/%s: %s", notice.namespace, notice.job_id, notice.summary)


class Deployment:
    """It stands in for the ticker, and sweeps at those of the ticker's times at which there is work."""

    def __init__(self, clock: VirtualClock, targets: Targets, settings: Settings, seed: int) -> None:
        self._clock, self._store, self._queues, log = clock, _WatchedStore(), MemoryQueues(clock), _Log()
        self.context = Context(
            store=self._store,
            clock=clock,
            ids=SeededIds(seed),
            # Only a Lambda executor's intake starts threads or receives from a queue.
            parallel=cast(Parallel, InOrder()),
            queues=(queues := cast(Queues, self._queues)),
            telemetry=log,
            settings=settings,
        )
        self._sweeper, self._executor = Sweeper(self.context, queues), Executor(self.context, targets, log)
        self._last_tick = _tick_before(clock.time)
        self._sweep(Tick(shard=0, at=self._last_tick))

    def run_until(self, end: float) -> None:
        clock, queues = self._clock, self._queues
        while (at := min(tick := self._next_tick(end), queues.next_arrival)) <= end:
            clock.time = max(clock.time, at)
            if at == tick:
                self._last_tick = int(tick)
                self._sweep(Tick(shard=0, at=self._last_tick))
            else:
                queues.handle_next(self._sweep_if_useful, self._executor)
        clock.time = max(clock.time, end)

    def _next_tick(self, end: float) -> float:
        # The last tick is never left out, or health and `why` would say that Duly has stopped.
        wanted = min(max(self._next_work(), self._clock.time), _tick_before(end))
        return max(
            math.ceil(wanted / SLOW_TICK_SECONDS) * SLOW_TICK_SECONDS, self._last_tick + SLOW_TICK_SECONDS
        )

    def _next_work(self) -> float:
        """When a sweep will first have something to do, unless something changes before then."""
        return self._store.first_claimable()

    def _sweep_if_useful(self, tick: Tick) -> None:
        if self._next_work() <= self._clock.time:
            self._sweep(tick)

    def _sweep(self, tick: Tick) -> None:
        # The sweeps that were left out would have closed the empty buckets.
        table = self.context.table
        oldest = bucket_of(min(self._store.first_wake(), self._clock.time)) - 1
        if (shard := table.get(Shard, Shard.key_of(0))) and shard.oldest_open_bucket < oldest:
            table.replace(replace(shard, oldest_open_bucket=oldest))
        self._sweeper.sweep(tick)


def _tick_before(time: float) -> int:
    return math.floor(time / SLOW_TICK_SECONDS) * SLOW_TICK_SECONDS
