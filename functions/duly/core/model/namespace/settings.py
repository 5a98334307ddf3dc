"""A namespace's quotas."""

from dataclasses import dataclass, replace
from typing import Final

from duly.core.schedule.times import DAY
from duly.core.storage.record import Record
from duly.core.storage.rows import ABSENT, Key, Range, Row

NAMESPACES: Final = Range("namespaces")


@dataclass(frozen=True, kw_only=True)
class Namespace(Record):
    name: str
    rate: float | None = None
    min_interval: int | None = None
    retention: int | None = None

    @property
    def key(self) -> Key:
        return Key(NAMESPACES.partition, self.name)


@dataclass(frozen=True, kw_only=True)
class NamespaceCopy(Record):
    """A namespace's row as it was at `read_at`, in a partition of its own."""

    name: str
    read_at: float
    original_revision: str = ABSENT
    data: str = ""
    format: int = 1

    @staticmethod
    def of(name: str, row: Row | None, now: float) -> "NamespaceCopy":
        blank = NamespaceCopy(name=name, read_at=now, expires_at=int(now) + DAY)
        return (
            replace(blank, original_revision=row.revision, data=row.data, format=row.format) if row else blank
        )

    @staticmethod
    def key_of(name: str) -> Key:
        return Key(f"namespace#{name}", "copy")

    @property
    def key(self) -> Key:
        return self.key_of(self.name)

    @property
    def original(self) -> Row | None:
        key = Key(NAMESPACES.partition, self.name)
        return Row(key, self.original_revision, self.data, self.format) if self.data else None
