"""The keys with which a namespace's requests are signed."""

from dataclasses import dataclass
from typing import NamedTuple

from duly.core.storage.record import Record
from duly.core.storage.rows import Key


@dataclass(frozen=True, kw_only=True)
class SigningKeys(Record):
    namespace: str
    current: str = ""
    retired: tuple["RetiredKey", ...] = ()

    @property
    def key(self) -> Key:
        return Key(f"keys#{self.namespace}", "signing")

    def in_use(self, now: float) -> tuple[str, ...]:
        return (self.current, *(old.key for old in self.retired if old.signs_until > now))


class RetiredKey(NamedTuple):
    key: str
    signs_until: float
