"""One list, in order, out of several partitions of the index. No two of its items have one sort key."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from duly.core.model.run_index import place_at, second_at
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Range
from duly.engine.store.context import Context
from duly.ports import IndexEntry

LARGEST_QUERY: Final = 500


@dataclass
class _Reader:
    range: Range
    reached: str | None
    """Every entry up to this sort key has been read. None once all have."""
    unused: Sequence[IndexEntry] = ()
    next: IndexEntry | None = None


def merged(
    context: Context,
    ranges: Sequence[Range],
    size: int,
    after: str | None = None,
    spans: Collection[Range] = (),
) -> Iterator[tuple[list[IndexEntry], str | None]]:
    """Rounds of entries, each with the sort key that it reaches, or None for the last.

    A partition is first asked when the list gets to its range, and again only when it is running out.
    The ranges in `spans` list spans of runs, whose entries are given with their places as sort keys.
    """
    table, descending = context.table, ranges[0].descending
    readers = [
        _reader(range, after and f"{second_at(after)}~" if range in spans else after) for range in ranges
    ]

    def read(size: int, reader: _Reader) -> None:
        page = table.with_retries(partial(table.store.query_index, reader.range, size, reader.next))
        reader.unused = [*reader.unused, *(each for each in map(_placed, page.items) if each.sort != after)]
        reader.next, reader.reached = page.next, _placed(page.next).sort if page.next else None

    def read_spans(size: int, reader: _Reader) -> None:
        """The index has a second's spans in another order, so no second is given before all of it is read."""
        begun, reached = len(reader.unused), reader.reached
        while reader.reached is not None and reader.reached >= (reached or ""):
            read(size, reader)
            reader.reached = reader.reached and f"{second_at(reader.reached)}~"
            size = max(size, LARGEST_QUERY)
        placed = (replace(entry, sort=place_at(entry.sort)) for entry in reader.unused[begun:])
        unused = [*reader.unused[:begun], *(entry for entry in placed if entry.sort < (after or "~"))]
        reader.unused = sorted(unused, key=lambda entry: entry.sort, reverse=True)

    def read_any(size: int, reader: _Reader) -> None:
        (read_spans if any(reader.range.partition == each.partition for each in spans) else read)(
            size, reader
        )

    def front() -> str | None:
        """As far as every partition has been read. An entry beyond it could come out of order."""
        return (max if descending else min)(
            (r.reached for r in readers if r.reached is not None), default=None
        )

    def is_ready(entry: IndexEntry) -> bool:
        return reached is None or (entry.sort >= reached if descending else entry.sort <= reached)

    reached = front()
    while reached is not None:
        wanted = [r for r in readers if r.reached == reached or (r.next and len(r.unused) < size / 2)]
        context.parallel.map(partial(read_any, size), wanted)
        reached = front()
        ready = [list(filter(is_ready, reader.unused)) for reader in readers]
        for reader, taken in zip(readers, ready, strict=True):
            reader.unused = reader.unused[len(taken) :]
        in_order = heapq.merge(*ready, key=lambda entry: entry.sort, reverse=descending)
        # An item can be in two partitions, as is a run that was redriven after it failed.
        yield list({entry.sort: entry for entry in in_order}.values()), reached
        size = max(size, min(size * 2, LARGEST_QUERY))


def _placed(entry: IndexEntry) -> IndexEntry:
    """A job's place in a list is its id, whatever follows that in the index."""
    return IndexEntry(entry.sort.partition("#")[0], entry.key) if entry.key.sort == "job" else entry


def _reader(range: Range, after: str | None) -> _Reader:
    if range.descending:
        high = min(range.high or "~", after or "~")
        return _Reader(replace(range, high=high), high)
    low = max(range.low or "", after or "")
    return _Reader(replace(range, low=low or None), low)
