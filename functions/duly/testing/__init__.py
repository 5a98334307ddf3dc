"""For an application's tests: Duly in the test's own process, with a clock that the test turns."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duly.testing.sandbox import Delivery, Reply, Sandbox, Work

__all__ = ["Delivery", "Reply", "Sandbox", "Work"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the simulation can have the in-memory ports without the API.
    if name in __all__:
        return getattr(import_module("duly.testing.sandbox"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
