"""Setting aside a timer that cannot be acted on, so that its bucket can close."""

from duly.core.rows import ANY, Delete, Key, Put, Row
from duly.core.timer import QUARANTINE
from duly.engine.context import Context


def quarantine(context: Context, row: Row) -> None:
    key = Key(QUARANTINE.partition, f"{row.key.partition}#{row.key.sort}"[:900])
    context.table.commit([Put(Row(key, context.tokens.mint(), row.data), ANY), Delete(row.key, ANY)])
