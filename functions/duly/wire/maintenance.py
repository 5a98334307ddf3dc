"""A namespace's maintenance."""

from typing_extensions import TypedDict


class Maintenance(TypedDict):
    """While it is off, the other fields describe the last time that it was on, if it ever was."""

    on: bool
    started_at: str | None
    started_by: str | None
    until: str | None
    note: str | None
    namespace_known: bool
    """False if nothing was ever stored in the namespace, as when its name is misspelt."""
