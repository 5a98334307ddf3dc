"""Waits for a deploy to settle, and then goes round the table until a whole round finds nothing to move."""

import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Final

from duly.core.model.migration import Migration
from duly.core.storage.frozen import replace
from duly.core.storage.rows import Row
from duly.engine import migration
from duly.engine.store.context import Context
from duly.ports import Conflict

Step = Callable[[Context, Sequence[Row]], bool]

SETTLES_AFTER: Final = 3600
"""Time for the rest of a stack to deploy, or to fail and be rolled back."""
LONGEST_BREAK: Final = 450
"""An audit's period and a half. In a longer silence, a rollback may have put another release back."""
SLICE: Final = 1_000
ROUNDS: Final = 3
"""At one call. It bounds the cost of a row that keeps changing."""


def migrate(context: Context, budget: float, settles_after: float = SETTLES_AFTER) -> None:
    table, deadline = context.table, context.clock.monotonic() + budget
    state = table.refresh_or_reset(Migration())
    if not state.settled:
        now = round(context.clock_guard.now(), 3)
        since = state.running_since if now - state.last_seen <= LONGEST_BREAK else now
        state = _save(
            context, replace(state, running_since=since, last_seen=now, settled=now - since >= settles_after)
        )
    rounds = 0
    while state.settled and not state.finished and rounds < ROUNDS and context.clock.monotonic() < deadline:
        page = table.with_retries(partial(table.store.scan, SLICE, state.position))
        found = any([state.found_work, *(_run(step, context, page.items) for step in steps())])
        if page.next:
            state = _save(context, replace(state, position=page.next, found_work=found))
        else:
            state = _save(context, replace(state, position=None, found_work=False, finished=not found))
            context.telemetry.info("migration_round", finished=state.finished)
            rounds += 1


@cache
def steps() -> list[Step]:
    names = [
        each.name for each in pkgutil.iter_modules(migration.__path__) if each.name.startswith("format_")
    ]
    return [import_module(f"{migration.__name__}.{name}").step for name in sorted(names)]


def _run(step: Step, context: Context, rows: Sequence[Row]) -> bool:
    try:
        return step(context, rows)
    except Conflict:
        return True  # A row has changed since the scan, and the next round sees it again.


def _save(context: Context, state: Migration) -> Migration:
    """Gives what is stored, which is another auditor's if two are at work."""
    context.table.replace(state)
    context.cache.forget(state.key)
    return context.table.refresh(state)
