"""How much a file may hold, and what it may expand to. An ordinary job is about 300 bytes and 15 values."""

from dataclasses import dataclass
from typing import Final

from duly.core.errors import TooLarge

FILE_BYTES: Final = 80 * 2**20
VALUES: Final = 5_000_000
"""Texts, numbers, lists and mappings. Keys are not counted."""
CHARACTERS: Final = 200_000_000
"""In keys and values, once aliases or variables are written out."""
ENTRIES: Final = 1_000_000
"""A crontab's lines, an export's schedules, or the lines of a list of dates."""
CRONTAB_LINE: Final = 128 * 1024
"""Characters. Linux passes no longer command to a shell."""


def too_many(what: str, limit: int) -> TooLarge:
    return TooLarge(f"it has more than {limit:,} {what}, which is the limit; split it into several files")


@dataclass
class Expansion:
    """Adds up what a file stands for, so that it can be refused before any of that is built."""

    values: int = 0
    characters: int = 0

    def add(self, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > VALUES:
            raise too_many("values", VALUES)
        if self.characters > CHARACTERS:
            raise too_many("characters", CHARACTERS)
