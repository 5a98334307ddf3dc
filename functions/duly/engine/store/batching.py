"""Lets threads that want the same kind of call at the same time share one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final, Generic, TypeVar

from duly.brief_lock import BriefLock
from duly.core.storage.rows import Key
from duly.ports import Parallel, Signal, Unavailable

T = TypeVar("T")
R = TypeVar("R")

GATHER: Final = 0.02
"""The longest that a call waits for the one before it, while others join."""


@dataclass
class _Batch(Generic[T, R]):
    done: Signal
    items: dict[Key, T] = field(default_factory=dict)
    results: Mapping[Key, R] = field(default_factory=dict)


class Batcher(Generic[T, R]):
    """A call that finds none under way goes at once, so a quiet process never waits.

    `together` may leave any item out, or fail. That item is then sent `alone`, which gives the real error.
    """

    def __init__(
        self,
        parallel: Parallel,
        size: int,
        alone: Callable[[T], R],
        together: Callable[[Sequence[T]], Mapping[Key, R]],
    ) -> None:
        self._parallel, self._size, self._alone, self._together = parallel, size, alone, together
        self._lock = BriefLock()
        self._open: _Batch[T, R] | None = None
        self._under_way: Signal | None = None

    def call(self, key: Key, item: T) -> R:
        with self._lock:
            batch, before = self._open, self._under_way
            if leads := batch is None or len(batch.items) >= self._size or key in batch.items:
                batch = self._open = _Batch(self._parallel.signal())
            assert batch is not None
            batch.items[key] = item
        if not leads:
            batch.done.wait()
            return batch.results[key] if key in batch.results else self._alone(item)
        try:
            if before:
                before.wait(GATHER)
            with self._lock:
                self._open, self._under_way = None if self._open is batch else self._open, batch.done
            if len(batch.items) == 1:
                return self._alone(item)
            with suppress(Unavailable):
                batch.results = self._together(list(batch.items.values()))
        finally:
            batch.done.set()
        return batch.results[key] if key in batch.results else self._alone(item)
