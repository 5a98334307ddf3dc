"""How far the table has come towards this release's format."""

from dataclasses import dataclass

from duly.core.storage.formats import FORMAT
from duly.core.storage.record import Record
from duly.core.storage.rows import Key


@dataclass(frozen=True, kw_only=True)
class Migration(Record):
    running_since: float = 0
    last_seen: float = 0
    """This release has run without a break from the one time to the other."""
    settled: bool = False
    """The deploy will not be undone, so no other release reads the table any more."""
    position: Key | None = None
    found_work: bool = False
    """In the round that has reached `position`."""
    finished: bool = False

    @property
    def key(self) -> Key:
        return Key("migration", f"format-{FORMAT}")
