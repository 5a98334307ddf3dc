"""What Duly has lately seen of a place that a namespace's jobs deliver to."""

from dataclasses import dataclass

from duly.core.model.gate import GateId
from duly.core.storage.record import Record
from duly.core.storage.rows import Key


@dataclass(frozen=True, kw_only=True)
class Destination(Record):
    """A host, an AWS resource or a named target. One at which nothing has failed lately has no row."""

    namespace: str
    name: str
    failing: tuple[str, ...] = ()
    """Digests of the first few jobs that have failed there, since a purge does not come here."""
    in_doubt: bool = False
    """More than one job has failed. Only then does a success take the trouble to clear `failing`."""
    closed_at: float | None = None
    opened_at: float = 0
    rate: float | None = None
    """At which waiting retries go, since the gate opened again."""
    raised_at: float = 0

    @property
    def key(self) -> Key:
        # A partition for each, because every success reads it.
        return Key(f"destination#{self.namespace}#{self.name}", "destination")

    @property
    def gate(self) -> GateId:
        return GateId("destination", self.name)
