"""Whether every shard is being swept, and how full the executors are."""

from dataclasses import dataclass

from duly.core.model.executor_status import ExecutorStatus
from duly.core.model.spec import LANES, Lane
from duly.core.model.timer import BUCKET_SECONDS, SHARDS, SILENT_AFTER, Shard
from duly.engine.store.context import Context


@dataclass(frozen=True)
class ShardHealth:
    shard: int
    age: float | None
    """Seconds since a sweep was recorded, which one in every few is. None before the first."""
    backlog: int
    oldest_open_at: int


@dataclass(frozen=True)
class LaneHealth:
    lane: Lane
    executors: int
    """Those that have been at work long enough to report."""
    in_flight: int
    room: int


@dataclass(frozen=True)
class Health:
    ok: bool
    shards: tuple[ShardHealth, ...]


def health(context: Context) -> Health:
    rows = list(context.table.each(Shard, SHARDS))
    now = context.clock.now()
    shards = tuple(
        ShardHealth(
            shard=row.number,
            age=None if row.last_sweep is None else round(max(now - row.last_sweep, 0), 1),
            backlog=row.overdue,
            oldest_open_at=row.oldest_open_bucket * BUCKET_SECONDS,
        )
        for row in rows
    )
    return Health(bool(shards) and all(s.age is not None and s.age <= SILENT_AFTER for s in shards), shards)


def lanes(context: Context) -> list[LaneHealth]:
    now = context.clock.now()

    def of(lane: Lane) -> LaneHealth:
        rows = context.table.each(ExecutorStatus, ExecutorStatus.oldest_first(lane, now))
        busy = [row for row in rows if not row.expired(now)]
        return LaneHealth(lane, len(busy), sum(row.in_flight for row in busy), sum(row.room for row in busy))

    return context.parallel.map(of, LANES)
