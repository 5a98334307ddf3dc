"""Puts a `World` in the hour after an upgrade, and takes it through the migration pass."""

import math

from duly.core.model.migration import Migration
from duly.core.storage.rows import ANY, Delete
from duly.engine.migration.runner import migrate


def as_upgraded(world):
    """As if another release had made the table."""
    world.store.commit([Delete(Migration().key, ANY)])
    world.context.table.migrated = False
    world.context.cache.forget(Migration().key)


def settle(world):
    """Runs the whole pass now, as `duly dev` does when it starts."""
    migrate(world.context, math.inf, settles_after=0)
    world.context.cache.forget(Migration().key)
    assert world.context.table.refresh(Migration()).finished, "a step still finds work after three rounds"


def audit_for(world, seconds):
    """Lets time pass, with an audit now and every five minutes."""
    world.auditor.audit(20)
    for _ in range(seconds // 300):
        world.advance(300)
        world.auditor.audit(20)
