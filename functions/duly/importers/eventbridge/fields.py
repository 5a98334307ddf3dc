"""Typed reading of an object that came from outside, which also notices the fields that nobody read."""

import re

from duly.core.errors import Invalid
from duly.core.schedule.times import LATEST, parse_instant, quoted
from duly.importers.result import Refused


class Fields:
    def __init__(self, value: object, path: str = "") -> None:
        if not isinstance(value, dict):
            raise Refused(f"{path or 'it'} must be an object, as the AWS CLI prints it")
        self._unread = {name: each for name, each in value.items() if each is not None}
        self._prefix = f"{path}." if path else ""

    def take(self, name: str) -> object:
        return self._unread.pop(name, None)

    def text(self, name: str) -> str | None:
        value = self.take(name)
        if value is not None and not isinstance(value, str):
            raise self._wrong(name, "text")
        return value or None

    def required(self, name: str) -> str:
        if (value := self.text(name)) is None:
            raise Refused(f"{self._prefix}{name} is missing; give what `aws scheduler get-schedule` prints")
        return value

    def choice(self, name: str, default: str, *others: str) -> str:
        known = {each.lower(): each for each in (default, *others)}
        if (value := (self.text(name) or default).strip().lower()) not in known:
            raise self._wrong(name, " or ".join(known.values()))
        return known[value]

    def whole(self, name: str, low: int, high: int, default: int | None = None) -> int:
        value = self._unread.pop(name, default)
        if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value):  # As in a CloudFormation template.
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or value not in range(low, high + 1):
            raise self._wrong(name, f"a whole number from {low} to {high}")
        return int(value)

    def time(self, name: str) -> float | None:
        value = self.take(name)
        # Version 1 of the AWS CLI prints seconds since 1970.
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= LATEST:
            return value
        try:
            return None if value is None else parse_instant(value, "UTC")
        except Invalid as error:
            raise Refused(f"{self._prefix}{name}: {error.cause}") from None

    def inner(self, name: str) -> "Fields":
        return Fields(self._unread.pop(name, {}), self._prefix + name)

    def unread(self) -> str:
        names = [name for name, value in self._unread.items() if value not in ({}, [], "")]
        return ", ".join(quoted(self._prefix + name) for name in names)

    def finish(self) -> None:
        """Refuses rather than drop a setting, which would change what the target is asked to do."""
        if names := self.unread():
            raise Refused(f"Duly has nothing like {names}; remove it, or put a Lambda function in between")

    def _wrong(self, name: str, wanted: str) -> Refused:
        return Refused(f"{self._prefix}{name} must be {wanted}")
