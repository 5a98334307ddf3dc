"""What becomes of a row that cannot be read: the operator hears of it, and it holds up no other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from duly.core.metrics import Metric
from duly.core.model.audit import Quiet
from duly.core.model.messages import Dispatch
from duly.core.model.timer import QUARANTINE
from duly.core.storage.codec import Damaged, NewerFormat, Unreadable
from duly.core.storage.record import Record
from duly.core.storage.rows import ANY, Delete, Key, Put, Row
from duly.ports import Telemetry, Unavailable

if TYPE_CHECKING:
    from duly.engine.store.context import Context

R = TypeVar("R", bound=Record)


@contextmanager
def passing_over(context: Context, key: Key | None = None, *, set_aside: Row | None = None) -> Iterator[None]:
    """Reports the row at fault, or else `key`. `set_aside` is quarantined if the damage is its own."""
    try:
        yield
    except Unreadable as error:
        _pass_over(context, error, key, set_aside)


@contextmanager
def passing_over_damage(telemetry: Telemetry, key: Key | None = None) -> Iterator[None]:
    """For work that goes on to replace or drop the row, which it must not do to one in a newer format."""
    try:
        yield
    except Damaged as error:
        _report(telemetry, error, key)


@contextmanager
def if_possible(context: Context) -> Iterator[None]:
    """For work that only helps, and so must not fail its caller."""
    with suppress(Unavailable), passing_over(context):
        yield


def readable(context: Context, kind: type[R], rows: Iterable[Row], *, set_aside: bool = False) -> list[R]:
    records = []
    for row in rows:
        # Not `passing_over`, because a sweep reads thousands of rows and a context manager is slow.
        try:
            records.append(kind.from_row(row))
        except Unreadable as error:
            _pass_over(context, error, row.key, row if set_aside else None)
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
        _report(context.telemetry, error, key)
        # A row that jobs share says nothing against this one, which goes on once the row is mended.
        is_own = key.partition == dispatch.owner_key.partition or key == dispatch.timer
        if not (isinstance(error, Damaged) and is_own):
            raise
        if row := context.table.row(dispatch.timer):
            _quarantine(context, row)


def _pass_over(context: Context, error: Unreadable, key: Key | None, set_aside: Row | None) -> None:
    _report(context.telemetry, error, key)
    if set_aside and isinstance(error, Damaged) and error.key == set_aside.key:
        _quarantine(context, set_aside)


def _report(telemetry: Telemetry, error: Unreadable, key: Key | None) -> None:
    partition, sort = error.key or key or (None, None)
    telemetry.measure(Metric.UNREADABLE_ROWS, 1)
    event = "newer_format" if isinstance(error, NewerFormat) else "unreadable_row"
    telemetry.warn(event, partition=partition, sort=sort, error=str(error))


def _quarantine(context: Context, timer: Row) -> None:
    """So that its bucket can close."""
    key = Key(QUARANTINE.partition, f"{timer.key.partition}#{timer.key.sort}"[:900])
    moved = Row(key, context.ids.new(), timer.data, timer.format)
    context.table.commit([Put(moved, ANY), Delete(timer.key, ANY), Delete(Quiet().key, ANY)])
