"""Values that are slow to fetch and good for a while."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Final, Generic, TypeVar

from duly.ports import Clock

T = TypeVar("T")
_MOST_KEYS: Final = 1000


@dataclass
class _Slot(Generic[T]):
    lock: threading.Lock = field(default_factory=threading.Lock)
    held: tuple[T, float] | None = None


class Cache(Generic[T]):
    """Threads that miss the same key share one fetch, and no key waits for another. A failure is not kept."""

    def __init__(self, clock: Clock, lifetime: float) -> None:
        self._clock = clock
        self._lifetime = lifetime
        self._lock = threading.Lock()
        self._slots: dict[Hashable, _Slot[T]] = {}

    def get(self, key: Hashable, fetch: Callable[[], T]) -> T:
        with self._lock:
            slot = self._slots[key] = self._slots.pop(key, _Slot())
            if len(self._slots) > _MOST_KEYS:
                del self._slots[next(iter(self._slots))]
        with slot.lock:
            # Wall time, because credentials go on ageing while the process is frozen or the machine sleeps.
            now = self._clock.now()
            if slot.held is None or not 0 <= now - slot.held[1] < self._lifetime:
                slot.held = (fetch(), now)
            return slot.held[0]

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._slots.pop(key, None)
