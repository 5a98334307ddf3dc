"""Starting, reading and ending a namespace's maintenance."""

from dataclasses import replace
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.maintenance import QUICK_START
from duly.core.errors import Invalid
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.model.namespace.settings import Namespace
from duly.core.schedule.times import format_time
from duly.engine.gates.entrance import wake_gates
from duly.engine.store.context import CACHE_SECONDS, Context
from duly.engine.store.transactions import transact

KNOWN_WITHIN: Final = CACHE_SECONDS + QUICK_START
"""Seconds after maintenance is stored from which no attempt starts."""


def read(context: Context, namespace: str) -> Maintenance:
    return context.table.refresh(Namespace(name=namespace)).maintenance


def start(
    context: Context,
    namespace: str,
    *,
    by: str,
    note: str | None = None,
    until: float | None = None,
    dry_run: bool = False,
) -> Maintenance:
    """Returns only once no attempt can start."""

    def decide(draft: Draft) -> Maintenance:
        if until is not None and until <= draft.now:
            raise Invalid(f"{format_time(until)} has passed; give a later time, or leave it out", "until")
        if until is not None and not dry_run:
            wake_gates(context, namespace, "maintenance")
        found = context.table.refresh(Namespace(name=namespace))
        started = found.maintenance.started(draft.now, by, note, until)
        return draft.put(replace(found, maintenance=started)).maintenance

    started = transact(context, namespace, decide, dry_run=dry_run)
    context.cache.forget(Namespace(name=namespace).key)
    if not dry_run:
        # Also if it was on already: whoever started it may still be waiting.
        context.clock.sleep(KNOWN_WITHIN)
    return started


def end(context: Context, namespace: str, *, dry_run: bool = False) -> Maintenance:
    """Ending what is not on changes nothing."""

    def decide(draft: Draft) -> Maintenance:
        found = context.table.refresh(Namespace(name=namespace))
        if not found.maintenance.is_on(draft.now):
            return found.maintenance
        if not dry_run:
            wake_gates(context, namespace, "maintenance")
        return draft.put(replace(found, maintenance=replace(found.maintenance, until=draft.now))).maintenance

    ended = transact(context, namespace, decide, dry_run=dry_run)
    context.cache.forget(Namespace(name=namespace).key)
    return ended
