"""Where a namespace's jobs have been, so that a move back can be told from any other restore."""

from dataclasses import dataclass, field

from duly.core.storage.record import Record
from duly.core.storage.rows import Key


@dataclass(frozen=True, kw_only=True)
class Origins(Record):
    namespace: str
    stops: dict[str, str] = field(default_factory=dict)
    """For each maintenance that its jobs were moved out of: when that began, and when they were saved."""

    @property
    def key(self) -> Key:
        return Key(f"origins#{self.namespace}", "origins")
