"""Timers, the buckets and shards that hold them, and the rows that record how far sweeping has got."""

import re
import zlib
from dataclasses import dataclass
from typing import Final

from duly.core.model.choices import Priority
from duly.core.model.flow import FlowRate
from duly.core.model.job import JobRef
from duly.core.model.spec import PRIORITIES
from duly.core.model.timer_owner import NamesOwner
from duly.core.storage.codec import stored
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

BUCKET_SECONDS: Final = 60
TICK_SECONDS: Final = 2
SLOW_TICK_SECONDS: Final = 10
"""Between the sweeps of a shard that has nothing near."""
FIRST_CLAIM: Final = 30
"""Seconds past its wake time for which a timer's first claim lasts. Each later one lasts twice as long."""
LONGEST_CLAIM: Final = 300
SILENT_AFTER: Final = 30
"""Seconds without a recorded sweep after which a shard counts as not being swept."""
SHARDS: Final = Range("shards")
QUARANTINE: Final = Range("quarantine")
_TIMER_PARTITION: Final = re.compile(r"timer#\d+#\d+")


def bucket_of(time: float) -> int:
    return int(time // BUCKET_SECONDS)


def bucket_partition(bucket: int, shard: int) -> str:
    return f"timer#{bucket}#{shard}"


def is_timer(key: Key) -> bool:
    return _TIMER_PARTITION.fullmatch(key.partition) is not None


def bucket_and_shard(timer: Key) -> tuple[int, int]:
    _, bucket, shard = timer.partition.split("#")
    return int(bucket), int(shard)


def wake_prefix(priority: Priority, wake: float) -> str:
    return f"{PRIORITIES.index(priority)}#{round(wake * 1000):015}"


def is_high(timer: Key) -> bool:
    return timer.sort.startswith(f"{PRIORITIES.index('high')}#")


def is_low(timer: Key) -> bool:
    return timer.sort.startswith(f"{PRIORITIES.index('low')}#")


def group_prefix(namespace: str, flow: str | None) -> str:
    """Starts a timer's suffix, so that a sweep can pass over all that one limit holds back in one step."""
    return f"{zlib.crc32(f'{namespace}#{flow}'.encode()) >> 12:05x}."


@dataclass(frozen=True, kw_only=True)
class Timer(NamesOwner, Record):
    """Says "look at my owner at this time"."""

    shard: int
    priority: Priority = "normal"
    wake: float
    suffix: str
    owner: Key | None = stored(None, since=3)
    job: JobRef | None = None
    run_id: str = ""
    """For a job's timer, the run that its occurrence will have."""
    flow: str | None = None
    starts_attempt: bool = True
    """False for a watchdog, a `TimerOwner` or a look at a blocked run, for which a sweep takes no turn."""
    granted: bool = False
    """`wake` is a turn that is already booked."""
    granted_under: FlowRate | None = None
    lead: float = 0
    """Seconds by which the dispatch is sent ahead of its turn."""
    rate_delay: float = stored(0, name="held")
    """Seconds that a rate added to the wait, kept for a dispatch that has to be sent again."""
    claimed_until: float | None = None
    claims: int = 0

    @property
    def key(self) -> Key:
        return Key(
            bucket_partition(bucket_of(self.wake), self.shard),
            f"{wake_prefix(self.priority, self.wake)}#{self.suffix}",
        )


@dataclass(frozen=True, kw_only=True)
class Shard(Record):
    number: int
    oldest_open_bucket: int
    near_position: Key | None = None
    """Where an unfinished walk through crowded near buckets goes on."""
    slow_position: Key | None = None
    """Where an unfinished slow pass goes on."""
    last_sweep: float | None = None
    overdue: int = 0
    """How many overdue timers the last recorded sweep saw."""

    @staticmethod
    def key_of(number: int) -> Key:
        return Key(SHARDS.partition, f"{number:04}")

    @property
    def key(self) -> Key:
        return self.key_of(self.number)


@dataclass(frozen=True, kw_only=True)
class QuickTicks(Record):
    """Says until when the shard has a tick queued for every 2 s."""

    shard: int
    until: int = 0

    @property
    def key(self) -> Key:
        return Key("quick-ticks", f"{self.shard:04}")


@dataclass(frozen=True, kw_only=True)
class TickerProgress(Record):
    queued_until: int = 0

    @property
    def key(self) -> Key:
        return Key("ticker", "progress")
