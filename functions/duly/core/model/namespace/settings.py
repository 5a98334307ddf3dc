"""A namespace's one row: its quotas, its maintenance, and how its lists are spread over the index."""

import zlib
from dataclasses import dataclass
from typing import Final

from duly.core.model.job import jobs_index, time_stamp
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.run_index import SPREAD_MARGIN, RunList, Spread, list_partition
from duly.core.storage.codec import stored
from duly.core.storage.frozen import replace
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Range

NAMESPACES: Final = Range("namespaces")
"""In the index."""
QUOTAS: Final = ("rate", "min_interval", "retention")


@dataclass(frozen=True, kw_only=True)
class Namespace(Record):
    """In a partition of its own, because nearly every run reads it."""

    name: str
    rate: float | None = None
    min_interval: int | None = None
    retention: int | None = None
    history_begins: int = stored(0, since=3)
    """Earlier runs may have expired under a shorter retention than today's."""
    maintenance: Maintenance = stored(Maintenance(), since=3)
    job_partitions: int = stored(1, since=3)
    """Of the index, for new jobs. One takes 1,000 a second."""
    most_job_partitions: int = stored(1, since=3)
    """The most there have ever been. A job stays in the partition that it was created in."""
    spread: Spread = stored(Spread(), since=3)

    @staticmethod
    def name_at(key: Key) -> str | None:
        kind, _, name = key.partition.partition("#")
        return name if (kind, key.sort) == ("namespace", "settings") else None

    @staticmethod
    def key_of(name: str) -> Key:
        return Key(f"namespace#{name}", "settings")

    @property
    def key(self) -> Key:
        return self.key_of(self.name)

    @property
    def index(self) -> Key:
        return Key(NAMESPACES.partition, self.name)

    def partition_for_job(self, job_id: str) -> str:
        return jobs_index(self.name, zlib.crc32(job_id.encode()) % self.job_partitions)

    def job_ranges(self, prefix: str = "") -> list[Range]:
        return [Range.prefixed(jobs_index(self.name, n), prefix) for n in range(self.most_job_partitions)]

    def with_job_partitions(self, count: int, now: float) -> "Namespace":
        spread = self.spread.widened(self.job_partitions, now) if count < self.job_partitions else self.spread
        most = max(self.most_job_partitions, count)
        return replace(self, job_partitions=count, most_job_partitions=most, spread=spread)

    def run_partitions(self, now: float) -> int:
        """Runs follow a spread of jobs: one created for this very moment starts before a sweep can see it."""
        return max(self.job_partitions, self.spread.partitions if now < self.spread.until else 1)

    def run_ranges(self, name: RunList, low: str | None, high: str) -> list[Range]:
        """Newest first. The partitions that only a peak used hold nothing from after it."""
        peak_high = min(high, f"{time_stamp(int(self.spread.until) + SPREAD_MARGIN)}~")
        return [
            Range(
                list_partition(self.name, name, n), low, high if n < self.job_partitions else peak_high, True
            )
            for n in range(max(self.job_partitions, self.spread.occupied.get(name, 1)))
        ]
