"""Puts each namespace's settings into one row, and deletes the rows that nothing reads any more."""

from collections.abc import Sequence

from duly.core.model.namespace.settings import Namespace
from duly.core.storage.rows import ANY, Delete, Key, Row
from duly.engine.store import former_namespaces as former
from duly.engine.store.context import Context
from duly.engine.store.unreadable import passing_over


def step(context: Context, rows: Sequence[Row]) -> bool:
    table, found = context.table, False
    for name in dict.fromkeys(filter(None, map(_namespace_of, rows))):
        with passing_over(context, Namespace(name=name).key):
            if table.replace(table.refresh(Namespace(name=name))):
                table.commit([Delete(key, ANY) for key in (*former.keys_of(name), former.copy_key(name))])
            found = True
    if any(row.key == (progress := Key("auditor", "progress")) for row in rows):
        table.discard(progress)
    return found


def _namespace_of(row: Row) -> str | None:
    name = row.key.partition.partition("#")[2] or row.key.sort
    return name if row.key in former.keys_of(name) else None
