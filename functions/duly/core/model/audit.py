"""The rows that the auditor works from: its round, whether it may rest, and which shards it may retire."""

from dataclasses import dataclass, field

from duly.core.storage.record import Record
from duly.core.storage.rows import Key

Occupied = dict[str, dict[str, int]]


@dataclass(frozen=True, kw_only=True)
class AuditRound(Record):
    """One pass over the whole table, which can take many audits."""

    not_before: float = 0
    started_at: float = 0
    position: Key | None = None
    """None between rounds. `started_at` and `rows` are then the last round's, if the table is large."""
    rows: int = 0
    occupied_shards: tuple[int, ...] = ()
    """Those in which the round has seen a timer."""
    occupied_lists: Occupied = field(default_factory=dict, metadata={"since": 3})
    """For each namespace whose lists are spread: by list, the partitions in which it has seen runs."""

    @property
    def key(self) -> Key:
        return Key("auditor", "round")


@dataclass(frozen=True, kw_only=True)
class Quiet(Record):
    """Since when nothing has called for a round. Whoever sees a reason for one deletes this row."""

    since: float = 0
    retention: int = 0
    restored_at: float | None = None
    """The stack's two settings. A change of either calls for a round."""

    @property
    def key(self) -> Key:
        return Key("auditor", "quiet")


@dataclass(frozen=True, kw_only=True)
class ShardCount(Record):
    """The number of shards that every run of the ticker has been set to since some moment.

    It is written with the ticker's progress, and holds only while the two have the same revision. A ticker
    that has no shard to retire voids it by writing its progress alone.
    """

    count: int = 0
    since: float = 0

    @property
    def key(self) -> Key:
        return Key("ticker", "shards")
