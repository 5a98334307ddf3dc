"""Which stack's resource has declared a flow, a calendar or a target."""

from dataclasses import dataclass

from duly.core.storage.record import Record
from duly.core.storage.rows import Key


@dataclass(frozen=True, kw_only=True)
class Declaration(Record):
    """A row of its own, so that one kind of row serves every kind of named thing."""

    namespace: str
    path: str
    """Below the namespace's in the API, such as `flows/crm`."""
    owner: str = ""

    @property
    def key(self) -> Key:
        return Key(f"declarations#{self.namespace}", self.path)
