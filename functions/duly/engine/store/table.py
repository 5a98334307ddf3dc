"""Typed reads and stubborn commits over the store."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Final, TypeVar

from duly.core.batches import in_batches
from duly.core.metrics import Metric
from duly.core.model.namespace.settings import Namespace
from duly.core.storage.frozen import replace
from duly.core.storage.record import Record
from duly.core.storage.rows import ANY, MAX_BATCH, MAX_WRITES, Delete, Key, Put, Range, Row, Write
from duly.engine.store import former_namespaces
from duly.engine.store.batching import Batcher
from duly.engine.store.unreadable import passing_over_damage
from duly.ports import Clock, Conflict, Ids, Page, Parallel, Store, Telemetry, Unavailable

T = TypeVar("T")
R = TypeVar("R", bound=Record)

TRIES: Final = 5
PAGE: Final = 300
KEYS_AT_ONCE: Final = 100
_SMALL_COMMIT: Final = 30_000
"""In characters of up to four bytes. A batch of these stays under a transaction's 4 MB."""


class Table:
    """Expired rows are returned like any other: their revision is needed to write over them."""

    def __init__(
        self, store: Store, clock: Clock, ids: Ids, parallel: Parallel, telemetry: Telemetry
    ) -> None:
        self.store = store
        self._clock, self._ids, self._telemetry = clock, ids, telemetry
        self._parallel = parallel
        self._reads = Batcher(parallel, KEYS_AT_ONCE, self._read, self._read_together)
        self._writes = Batcher(parallel, MAX_BATCH, lambda write: self._commit([write]), self._write_together)
        self.migrated = False
        """Known to hold no row of an earlier format. Looked at before a read, which the pass can overtake."""
        self._ahead: dict[Key, list[Row]] = {}
        self._transactions: Batcher[Sequence[Write], None] | None = None
        """Only a view has it."""

    def view(self) -> "Table":
        """For one request about many jobs. It can read ahead, and its threads share transactions."""
        view = copy(self)
        view._ahead = {}
        view._transactions = Batcher(self._parallel, MAX_BATCH, self._commit, self._commit_together)
        return view

    def read_ahead(self, keys: Iterable[Key]) -> list[Row]:
        """Reads rows together. `row` then gives each as it was, until it is written or a commit conflicts."""
        # Anywhere but in a view, they would reach a later request.
        wanted = [key for key in keys if self._transactions and key not in self._ahead]
        with suppress(Unavailable):
            found = self.rows(wanted)
            self._ahead |= {key: [found[key]] if key in found else [] for key in wanted}
            return list(found.values())
        return []

    def forget_ahead(self) -> None:
        self._ahead.clear()

    def row(self, key: Key) -> Row | None:
        if (known := self._ahead.get(key)) is not None:
            return known[0] if known else None
        migrated = self.migrated
        return self._reads.call(key, key) or (None if migrated else self._stand_in(key))

    def rows(self, keys: Iterable[Key]) -> dict[Key, Row]:
        migrated = self.migrated
        found = self._stored(wanted := list(dict.fromkeys(keys)))
        missing = () if migrated else (self._stand_in(key) for key in wanted if key not in found)
        return found | {row.key: row for row in missing if row}

    def _stand_in(self, key: Key) -> Row | None:
        if (name := Namespace.name_at(key)) is None:
            return None
        self.migrated = former_namespaces.migration(self._stored).finished
        return former_namespaces.stand_in(self._stored, name)

    def _stored(self, wanted: Sequence[Key]) -> dict[Key, Row]:
        parts = in_batches(wanted, KEYS_AT_ONCE)
        return {
            row.key: row for part in parts for row in self.with_retries(partial(self.store.get_many, part))
        }

    def get(self, kind: type[R], key: Key) -> R | None:
        row = self.row(key)
        return kind.from_row(row) if row else None

    def refresh(self, blank: R) -> R:
        """The stored record with the same key, or else `blank`."""
        return self.get(type(blank), blank.key) or blank

    def refresh_or_reset(self, blank: R) -> R:
        return self.read_or_reset(blank, self.row(blank.key))

    def read_or_reset(self, blank: R, row: Row | None) -> R:
        """For a record that is safe to lose: a damaged one is reported, and comes back blank."""
        if row is None:
            return blank
        with passing_over_damage(self._telemetry):
            return blank.from_row(row)
        return replace(blank, revision=row.revision)

    def page(self, range: Range, limit: int = PAGE, after: str | None = None) -> Page[Row, str]:
        return self.with_retries(lambda: self.store.query(range, limit, after))

    def each(self, kind: type[R], range: Range, page_size: int = PAGE) -> Iterator[R]:
        return map(kind.from_row, self.each_row(range, page_size))

    def each_row(self, range: Range, page_size: int = PAGE) -> Iterator[Row]:
        after = None
        while True:
            page = self.page(range, page_size, after)
            yield from page.items
            if (after := page.next) is None:
                return

    def commit(self, writes: Sequence[Write]) -> None:
        now = self._clock.now()
        writes = [each for write in writes for each in former_namespaces.translated(self._stored, write, now)]
        for write in writes:
            self._ahead.pop(write.key, None)
        if len(writes) == 1:
            self._writes.call(writes[0].key, writes[0])
        elif writes and self._transactions:
            self._transactions.call(writes[0].key, writes)
        else:
            self._commit(writes)

    def commit_each(self, writes: Sequence[Write]) -> list[bool]:
        """Whether each was done. One that fails does not stop the others."""

        def together(part: Sequence[Write]) -> dict[Key, None]:
            with suppress(Unavailable):
                return self._write_together(part) if len(part) > 1 else {}
            return {}

        def alone(write: Write) -> bool:
            try:
                self._commit([write])
            except (Conflict, Unavailable):
                return False
            return True

        parts = in_batches(writes, MAX_BATCH)
        done = {key for keys in self._parallel.map(together, parts) for key in keys}
        left = [write for write in writes if write.key not in done]
        done.update(write.key for write, ok in zip(left, self._parallel.map(alone, left), strict=True) if ok)
        return [write.key in done for write in writes]

    def _read(self, key: Key) -> Row | None:
        return self.with_retries(lambda: self.store.get(key))

    def _read_together(self, keys: Sequence[Key]) -> dict[Key, Row | None]:
        return dict.fromkeys(keys) | {row.key: row for row in self.store.get_many(keys)}

    def _write_together(self, writes: Sequence[Write]) -> dict[Key, None]:
        return {
            write.key: None for write, done in zip(writes, self.store.try_each(writes), strict=True) if done
        }

    def _commit_together(self, commits: Sequence[Sequence[Write]]) -> dict[Key, None]:
        """As one transaction, which is billed the same. After a conflict, each is left to go alone."""
        joined, done = dict[Key, Write](), dict[Key, None]()
        for writes in commits:
            is_small = sum(len(each.row.data) for each in writes if isinstance(each, Put)) < _SMALL_COMMIT
            is_apart = not any(each.key in joined for each in writes)
            if is_small and is_apart and len(joined) + len(writes) <= MAX_WRITES:
                joined |= {each.key: each for each in writes}
                done[writes[0].key] = None
        with suppress(Conflict):
            self.store.commit(list(joined.values()))
            return done
        return {}

    def _commit(self, writes: Sequence[Write]) -> None:
        try:
            self.with_retries(lambda: self.store.commit(writes))
        except Conflict as conflict:
            # An earlier try whose reply was lost, ours or the SDK's, fails the guards that it satisfied.
            if not any(isinstance(w, Put) and conflict.found.get(w.key) == w.row.revision for w in writes):
                raise

    def replace(self, record: Record) -> bool:
        """Writes one record, unless someone else has written it since it was read."""
        try:
            self.commit([Put(record.to_row(self._ids.new()), record.revision)])
        except Conflict:
            return False
        return True

    def discard(self, key: Key) -> None:
        """Deletes a row that nothing points at. If this fails, a sweep or the auditor finds the row."""
        try:
            self.commit([Delete(key, ANY)])
        except Unavailable:
            return

    def with_retries(self, call: Callable[[], T]) -> T:
        tries = 0
        while True:
            try:
                return call()
            except Unavailable as error:
                tries += 1
                if tries == TRIES:
                    self._telemetry.measure(Metric.STORE_FAILURES, 1)
                    self._telemetry.warn("store_unavailable", error=str(error))
                    raise
                self.back_off(tries)

    def back_off(self, tries: int) -> None:
        self._clock.sleep(min(0.02 * 2**tries, 1) * self.chance())

    def chance(self) -> float:
        """From 0 to 1. It comes from the ids, so that a simulation can repeat it."""
        return zlib.crc32(self._ids.new().encode()) / 2**32
