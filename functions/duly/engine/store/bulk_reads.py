"""Reading thousands of rows by their keys, in few requests and read units."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from duly.core.batches import in_batches
from duly.core.storage.rows import Key, Range, Row
from duly.engine.store.table import KEYS_AT_ONCE, Table

WORTH_A_QUERY: Final = 50
"""Keys in one partition. A query is billed for each 4 KB, and a read by key for each row."""
QUERY_ROWS: Final = 1_000


def parts_of(keys: Iterable[Key]) -> Iterator[list[Key]]:
    """What one request can read: many keys of one partition, or a batch of the others."""
    by_partition, rest = defaultdict[str, list[Key]](list), list[Key]()
    for key in keys:
        by_partition[key.partition].append(key)
    for some in by_partition.values():
        if len(some) < WORTH_A_QUERY:
            rest += some
        else:
            yield from in_batches(some, QUERY_ROWS)
    yield from in_batches(rest, KEYS_AT_ONCE)


def rows_of(table: Table, part: Sequence[Key]) -> list[Row]:
    low, high = min(part), max(part)
    if low.partition != high.partition or len(part) < WORTH_A_QUERY:
        return list(table.rows(part).values())
    # The keys may lie far apart, as a job's failures do. Those that one page does not reach go by key.
    page = table.page(Range(low.partition, low.sort, high.sort), 2 * len(part))
    wanted, beyond = set(part), [key for key in part if page.next and key.sort > page.next]
    return [*(row for row in page.items if row.key in wanted), *table.rows(beyond).values()]
