"""Passing over a row that cannot be read, so that it holds up no other and the operator hears of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from duly.core.storage.codec import Damaged, Unreadable
from duly.core.storage.record import Record
from duly.core.storage.rows import Key, Row
from duly.engine.store.context import Context
from duly.engine.store.log_lines import report_unreadable
from duly.engine.store.quarantine import quarantine

R = TypeVar("R", bound=Record)


@contextmanager
def passing_over(context: Context, key: Key, *, set_aside: Row | None = None) -> Iterator[None]:
    """Reports the row at fault, or else `key`. `set_aside` is quarantined if the damage is its own."""
    try:
        yield
    except Unreadable as error:
        report_unreadable(context.telemetry, error, error.key or key)
        if set_aside and isinstance(error, Damaged) and error.key == set_aside.key:
            quarantine(context, set_aside)


def readable(context: Context, kind: type[R], rows: Iterable[Row], *, set_aside: bool = False) -> list[R]:
    records = []
    for row in rows:
        with passing_over(context, row.key, set_aside=row if set_aside else None):
            records.append(kind.from_row(row))
    return records
