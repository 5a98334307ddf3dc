"""Starting, reading and ending a namespace's maintenance."""

from dataclasses import replace
from typing import Final

from duly.core.decisions.draft import Draft
from duly.core.decisions.maintenance import QUICK_START
from duly.core.errors import Invalid
from duly.core.model.namespace.maintenance import Maintenance
from duly.core.schedule.times import format_time
from duly.engine.gates.entrance import wake_gates
from duly.engine.store.context import CACHE_SECONDS, Context
from duly.engine.store.transactions import transact

KNOWN_WITHIN: Final = CACHE_SECONDS + QUICK_START
"""Seconds after maintenance is stored from which no attempt starts."""


def read(context: Context, namespace: str) -> Maintenance:
    return context.table.refresh(Maintenance(namespace=namespace))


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
        return draft.put(_to_replace(context, namespace).started(draft.now, by, note, until))

    started = transact(context, namespace, decide, dry_run=dry_run)
    if not dry_run:
        # Also if it was on already: whoever started it may still be waiting.
        context.clock.sleep(KNOWN_WITHIN)
    return started


def end(context: Context, namespace: str, *, dry_run: bool = False) -> Maintenance:
    """Ending what is not on changes nothing."""

    def decide(draft: Draft) -> Maintenance:
        found = _to_replace(context, namespace)
        if not found.revision or (found.since is not None and not found.is_on(draft.now)):
            return found
        if not dry_run:
            wake_gates(context, namespace, "maintenance")
        return draft.put(replace(found, until=draft.now))

    ended = transact(context, namespace, decide, dry_run=dry_run)
    context.cache.forget(ended.key)
    return ended


def _to_replace(context: Context, namespace: str) -> Maintenance:
    """A damaged row stops the namespace, and either request mends it."""
    return context.table.refresh_or_reset(Maintenance(namespace=namespace))
