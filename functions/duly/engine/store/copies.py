"""Spares the one partition that holds every namespace's quotas.

On a large stack with many namespaces nearly every run would read it, because each executor has its own cache.
So they read a copy in a partition of the namespace's own, which a write of the original replaces at once.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from duly.core.model.namespace.settings import NAMESPACES, NamespaceCopy
from duly.core.storage.codec import NewerFormat, Unreadable
from duly.core.storage.rows import ABSENT, ANY, Key, Put, Row, Write
from duly.engine.store.context import Context
from duly.engine.store.table import KEYS_AT_ONCE

COPY_SECONDS: Final = 300
"""A copy is used for this long at most, because a release that keeps none may have changed the original."""


def with_copies(context: Context, writes: Sequence[Write]) -> list[Write]:
    originals = [each.row for each in writes if isinstance(each, Put) and is_copied(context, each.key)]
    return [*writes, *(_put(context, row.key, row, ANY) for row in originals)]


def row(context: Context, key: Key) -> Row | None:
    return rows(context, [key]).get(key) if is_copied(context, key) else context.table.row(key)


def rows(context: Context, keys: Sequence[Key]) -> dict[Key, Row]:
    found: dict[Key, Row] = {}
    for start in range(0, len(keys), KEYS_AT_ONCE):
        # A retry starts from the copies, which whoever got through has made by then.
        found |= context.table.with_retries(partial(_read, context, keys[start : start + KEYS_AT_ONCE]))
    return found


def is_copied(context: Context, key: Key) -> bool:
    return (
        key.partition == NAMESPACES.partition
        and context.settings.shards >= context.settings.copies_from_shards
    )


def _read(context: Context, keys: Sequence[Key]) -> dict[Key, Row]:
    store = context.table.store
    copy_keys = {key: NamespaceCopy.key_of(key.sort) for key in keys if is_copied(context, key)}
    found = {row.key: row for row in store.get_many([copy_keys.get(key, key) for key in keys])}
    stale_revisions = {}
    for key, copy_key in copy_keys.items():
        stored = found.pop(copy_key, None)
        if not (copy := _fresh(context, stored)):
            stale_revisions[key] = stored.revision if stored else ABSENT
        elif copy.original:
            found[key] = copy.original
    if stale_revisions:
        found |= {row.key: row for row in store.get_many(list(stale_revisions))}
        # Guarded, so that the copy of a write since this read is not put back to an older one.
        context.table.commit_each(
            [_put(context, key, found.get(key), revision) for key, revision in stale_revisions.items()]
        )
    return found


def _fresh(context: Context, stored: Row | None) -> NamespaceCopy | None:
    # Each reader draws its own limit, so that one of them renews the copy before all of them need to.
    limit = COPY_SECONDS * (1 + context.table.chance()) / 2
    with suppress(Unreadable, NewerFormat):
        if stored and abs(context.clock.now() - (copy := NamespaceCopy.from_row(stored)).read_at) < limit:
            return copy
    return None


def _put(context: Context, key: Key, original: Row | None, expect: str) -> Put:
    return Put(NamespaceCopy.of(key.sort, original, context.clock.now()).to_row(context.ids.new()), expect)
