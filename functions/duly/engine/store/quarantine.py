"""Setting aside a timer that cannot be acted on, so that its bucket can close."""

from duly.core.model.timer import QUARANTINE
from duly.core.storage.rows import ANY, Delete, Key, Put, Row
from duly.engine.store.context import Context


def quarantine(context: Context, row: Row) -> None:
    key = Key(QUARANTINE.partition, f"{row.key.partition}#{row.key.sort}"[:900])
    context.table.commit([Put(Row(key, context.ids.new(), row.data, row.format), ANY), Delete(row.key, ANY)])
