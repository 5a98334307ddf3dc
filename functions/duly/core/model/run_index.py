"""Where the index lists a namespace's runs by time.

Each run is in one of five lists, so that a reader of the rare kinds need not page through the common one.
A run that succeeds at its first attempt stays in `main` from its start, which costs one index write.
"""

import zlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Final, Literal, get_args

from duly.core.model.job import JobRef, time_stamp
from duly.core.storage.record import Record
from duly.core.storage.rows import ANY, Key

RunList = Literal["main", "waiting", "failed", "spans", "waiting-spans", "failures"]
"""`failures` is by the time of failure, and the others by due time."""
SPREAD_MARGIN: Final = 300
"""Seconds for which a slow writer may go on using a spread that has ended."""


def list_prefix(namespace: str, name: RunList) -> str:
    return f"runs#{namespace}#{name}#"


def list_partition(namespace: str, name: RunList, number: int) -> str:
    return (
        f"failed#{namespace}"
        if (name, number) == ("failures", 0)
        else f"{list_prefix(namespace, name)}{number}"
    )


def partition_for(namespace: str, name: RunList, run_id: str, partitions: int) -> str:
    return list_partition(namespace, name, zlib.crc32(run_id.encode()) % partitions)


def position_of(run_id: str, last_due_at: int | None) -> str:
    """A run's id starts with its due time. A span is listed at its last occurrence."""
    return run_id if last_due_at is None else f"{time_stamp(last_due_at)}#{run_id}"


def second_at(position: str) -> str:
    return position[: len("20270102T030405Z")]


def place_at(position: str) -> str:
    """A span's position changes as it splits. Its place, the id of its last occurrence, does not."""
    return second_at(position) + run_id_at(position).removeprefix(second_at(run_id_at(position)))


def time_of(position: str) -> int:
    return int(datetime.fromisoformat(second_at(position)).timestamp())


def run_id_at(position: str) -> str:
    return position.rpartition("#")[2]


@dataclass(frozen=True, kw_only=True)
class Spread:
    """How a peak of load has spread a namespace's lists of runs."""

    partitions: int = 1
    until: float = 0
    """Writers choose among `partitions` until then."""
    occupied: dict[str, int] = field(default_factory=dict)
    """By list, how many partitions may hold runs. A run stays where it was listed."""

    def widened(self, partitions: int, until: float) -> "Spread":
        if partitions == 1:
            return self
        most = max(self.partitions, partitions)
        occupied = {name: max(self.occupied.get(name, 1), most) for name in get_args(RunList)}
        return Spread(partitions=most, until=max(self.until, until), occupied=occupied)


@dataclass(frozen=True, kw_only=True)
class FailureEntry(Record):
    """Lists a failed run by its due time, because the run's own entry lists it by the time that it failed.

    It is left behind by a redrive, so a reader goes by what the run's row says.
    """

    job: JobRef
    run_id: str

    @classmethod
    def of(cls, job: JobRef, run_id: str, partitions: int, expires_at: int) -> "FailureEntry":
        partition = partition_for(job.namespace, "failed", run_id, partitions)
        return cls(job=job, run_id=run_id, listed_in=partition, expires_at=expires_at, revision=ANY)

    @staticmethod
    def key_of(job: JobRef, run_id: str) -> Key:
        return Key(job.partition, f"failure#{run_id}")

    @property
    def key(self) -> Key:
        return self.key_of(self.job, self.run_id)

    @property
    def index(self) -> Key | None:
        return Key(self.listed_in, self.run_id) if self.listed_in else None
