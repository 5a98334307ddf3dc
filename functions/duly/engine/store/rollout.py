"""Whether the deploy of this release has settled."""

from duly.core.model.migration import Migration
from duly.engine.store.context import Context


def has_settled(context: Context) -> bool:
    """Until then a failed deploy may be undone, so a row that everything reads must keep its format."""
    blank = Migration()
    return context.cache.get(blank.key, lambda: context.table.refresh_or_reset(blank)).settled
