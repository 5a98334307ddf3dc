"""What every stored thing has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

from duly.core.storage import codec
from duly.core.storage.rows import ABSENT, Key, Row

_BESIDE_DATA = {"stored": False}


@dataclass(frozen=True, kw_only=True)
class Record(ABC):
    revision: str = field(default=ABSENT, compare=False, metadata=_BESIDE_DATA)
    """The revision that this copy was read at, which guards the next write."""
    expires_at: int | None = field(default=None, metadata=_BESIDE_DATA)
    listed_in: str | None = field(default=None, compare=False, metadata=_BESIDE_DATA)
    """The partition of the index that its row is in."""

    @property
    @abstractmethod
    def key(self) -> Key: ...

    @property
    def index(self) -> Key | None:
        return None

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def to_row(self, revision: str) -> Row:
        return Row(self.key, revision, *codec.encode(self), self.index, self.expires_at)

    @classmethod
    def from_row(cls, row: Row) -> Self:
        try:
            record = codec.decode(cls, row.data, row.format)
            if record.key != row.key or not row.revision:
                raise codec.Damaged(f"a {cls.__name__} does not match its row")
        except codec.Unreadable as error:
            error.key = row.key
            raise
        # Set in place, as nobody else has seen the record yet and a copy costs as much as the parse.
        object.__setattr__(record, "revision", row.revision)
        object.__setattr__(record, "expires_at", row.expires_at)
        object.__setattr__(record, "listed_in", row.index and row.index.partition)
        return record
