"""The HTTP API. It translates requests for the engine, and decides nothing itself."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duly.api.app import Api

__all__ = ["Api"]


def __getattr__(name: str) -> object:
    # Lazy, so that the CDK app and the importers can use `jobspec` without loading Powertools.
    if name != "Api":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from duly.api.app import Api

    return Api
