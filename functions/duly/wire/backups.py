"""The parts of a backup, and what became of each in a restore."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from duly.wire.maintenance import Maintenance
from duly.wire.replies import Problem

Restored = Literal["created", "replaced", "unchanged", "purged"]


class BackupContents(TypedDict):
    sections: list[str]
    """In the order in which they must be restored."""
    maintenance: Maintenance


class BackupEntry(TypedDict):
    name: str
    document: dict[str, Any]
    """As the thing's own routes show it."""
    progress: NotRequired[dict[str, Any]]
    """How far a job has got."""
    in_flight: NotRequired[int]
    """Attempts whose outcome the entry cannot know."""


class RestoredEntry(TypedDict):
    name: str
    result: Restored | None
    error: Problem | None
