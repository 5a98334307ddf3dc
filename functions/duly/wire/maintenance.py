"""A namespace's maintenance, and the deployment's retirement."""

from typing_extensions import TypedDict


class Maintenance(TypedDict):
    """While it is off, the other fields describe the last time that it was on, if it ever was."""

    on: bool
    started_at: str | None
    started_by: str | None
    until: str | None
    note: str | None
    moved_to: str | None
    """The new address, if it is on because the deployment is retired."""
    namespace_known: bool
    """False if nothing was ever stored in the namespace, as when its name is misspelt."""


class Retirement(TypedDict):
    """Every field is null unless the deployment is retired."""

    moved_to: str | None
    retired_at: str | None
    retired_by: str | None
