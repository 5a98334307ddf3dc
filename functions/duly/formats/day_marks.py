"""What a file of holidays says about its days, whatever its format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Final, Literal

from duly.core.schedule.times import FIRST_YEAR, LAST_YEAR

Mark = Literal["holiday", "observance", "working day"]

_LABELS: Final[dict[Mark, str]] = {
    "working day": r"(?:alternate|make-?up)?[ -]?work(?:ing)? ?day|.{0,20}(?:[补補]班|\W班\W).{0,20}",
    "observance": r"observances?|.*\bnot a public holiday\b.*",
    "holiday": r"work-holiday|.*\W休\W",
}


def mark_of(labels: Iterable[str]) -> Mark | None:
    """From an entry's type, categories or name."""
    short = [label.strip() for label in labels if len(label) < 200]
    for mark, pattern in _LABELS.items():
        if any(re.fullmatch(pattern, label, re.IGNORECASE) for label in short):
            return mark
    return None


@dataclass
class ListedDays:
    """Each date has the name that the file gives it, which may be empty."""

    closed: dict[date, str] = field(default_factory=dict)
    open: dict[date, str] = field(default_factory=dict)
    observances: dict[date, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, days: Iterable[date], name: str, mark: Mark | None) -> None:
        kept = (
            self.open if mark == "working day" else self.observances if mark == "observance" else self.closed
        )
        kept.update((day, name) for day in days if FIRST_YEAR <= day.year <= LAST_YEAR)
