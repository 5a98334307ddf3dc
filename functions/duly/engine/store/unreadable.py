"""Passing over a row that cannot be read, so that it holds up no other and the operator hears of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from duly.core.model.audit import Quiet
from duly.core.model.messages import Dispatch
from duly.core.model.timer import QUARANTINE
from duly.core.storage.codec import Damaged, Unreadable
from duly.core.storage.record import Record
from duly.core.storage.rows import ANY, Delete, Key, Put, Row
from duly.engine.store.context import Context
from duly.engine.store.log_lines import report_unreadable

R = TypeVar("R", bound=Record)


@contextmanager
def passing_over(context: Context, key: Key, *, set_aside: Row | None = None) -> Iterator[None]:
    """Reports the row at fault, or else `key`. `set_aside` is quarantined if the damage is its own."""
    try:
        yield
    except Unreadable as error:
        report_unreadable(context.telemetry, error, error.key or key)
        if set_aside and isinstance(error, Damaged) and error.key == set_aside.key:
            _quarantine(context, set_aside)


def readable(context: Context, kind: type[R], rows: Iterable[Row], *, set_aside: bool = False) -> list[R]:
    records = []
    for row in rows:
        with passing_over(context, row.key, set_aside=row if set_aside else None):
            records.append(kind.from_row(row))
    return records


def safe_to_lose(context: Context, blank: R) -> R | None:
    """Blank for a damaged row, and None for one in a newer format, which must not be written over."""
    with passing_over(context, blank.key):
        return context.table.refresh_or_reset(blank)
    return None


@contextmanager
def stopping_at_damage(context: Context, dispatch: Dispatch) -> Iterator[None]:
    """Sets the timer aside if it would come back for ever. The auditor files another after a repair."""
    try:
        yield
    except Unreadable as error:
        key = error.key or dispatch.owner_key
        report_unreadable(context.telemetry, error, key)
        # A row that jobs share says nothing against this one, which goes on once the row is mended.
        is_own = key.partition == dispatch.owner_key.partition or key == dispatch.timer
        if not (isinstance(error, Damaged) and is_own):
            raise
        if row := context.table.row(dispatch.timer):
            _quarantine(context, row)


def _quarantine(context: Context, timer: Row) -> None:
    """So that its bucket can close."""
    key = Key(QUARANTINE.partition, f"{timer.key.partition}#{timer.key.sort}"[:900])
    moved = Row(key, context.ids.new(), timer.data, timer.format)
    context.table.commit([Put(moved, ANY), Delete(timer.key, ANY), Delete(Quiet().key, ANY)])
