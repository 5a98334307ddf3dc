"""Quick copies of frozen dataclasses. Their own `__init__` makes a call for each field."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

__all__ = ["build", "replace"]


def build(kind: Any, values: dict[str, Any]) -> Any:
    """As `kind(**values)`. The instance keeps `values`, so the caller must not."""
    names, check = _shape(kind)
    if values.keys() != names:
        return kind(**values)
    instance = object.__new__(kind)
    object.__setattr__(instance, "__dict__", values)
    if check:
        check(instance)
    return instance


@cache
def _shape(kind: Any) -> tuple[frozenset[str], Callable[[Any], None] | None]:
    return frozenset(each.name for each in dataclasses.fields(kind)), getattr(kind, "__post_init__", None)


if TYPE_CHECKING:
    from dataclasses import replace  # mypy checks the fields only for this one.
else:

    def replace(instance, /, **changes):
        """As `dataclasses.replace`, for a class with no slots."""
        if len(vars(instance)) > len(_shape(type(instance))[0]):  # A cached property has its value there.
            return dataclasses.replace(instance, **changes)
        return build(type(instance), vars(instance) | changes)
